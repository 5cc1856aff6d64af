// Prints the least time that a system call takes under ten managed frames, in nanoseconds.
using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using static System.Runtime.CompilerServices.MethodImplOptions;

class Loop {
    [DllImport("libc")] static extern int getppid();

    [MethodImpl(NoInlining)]
    static double Batch() {
        long start = Stopwatch.GetTimestamp();
        for (int i = 0; i < 500; i++) getppid();
        return (Stopwatch.GetTimestamp() - start) / 500.0;
    }

    // The sums keep these from being tail calls.
    [MethodImpl(NoInlining)] static double A() => Batch() + 1;
    [MethodImpl(NoInlining)] static double B() => A() - 1;
    [MethodImpl(NoInlining)] static double C() => B() + 1;
    [MethodImpl(NoInlining)] static double D() => C() - 1;
    [MethodImpl(NoInlining)] static double E() => D() + 1;
    [MethodImpl(NoInlining)] static double F() => E() - 1;
    [MethodImpl(NoInlining)] static double G() => F() + 1;
    [MethodImpl(NoInlining)] static double H() => G() - 1;

    static void Main() {
        double best = double.MaxValue;
        for (var watch = Stopwatch.StartNew(); watch.ElapsedMilliseconds < 2000;) best = Math.Min(best, H());
        Console.WriteLine(best);
    }
}
