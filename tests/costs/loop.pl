# Prints the least time that a system call takes under ten Perl frames, in nanoseconds.
use strict;
use Time::HiRes 'time';

sub batch {
    my $start = time;
    getppid for 1 .. 500;
    return (time - $start) * 1e9 / 500;
}

sub descend { my $depth = shift; $depth ? descend($depth - 1) : batch() }

my ($best, $end) = (9**9**9, time + 2);
while (time < $end) {
    my $took = descend(7);
    $best = $took if $took < $best;
}
print "$best\n";
