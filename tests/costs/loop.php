<?php
// Prints the least time that a system call takes under ten PHP frames, in nanoseconds.
function batch() {
    $start = hrtime(true);
    for ($i = 0; $i < 500; $i++) posix_getppid();
    return (hrtime(true) - $start) / 500;
}

function descend($depth) { return $depth ? descend($depth - 1) : batch(); }

// The call is in an extension, whose rules sonde loads at the first stack through it.
posix_getppid();
usleep(500000);
for ($best = INF, $end = microtime(true) + 2; microtime(true) < $end;) $best = min($best, descend(6));
echo $best, "\n";
