<?php
// Prints the least time that a system call takes under ten PHP frames, in nanoseconds.
function batch() {
    $start = hrtime(true);
    for ($i = 0; $i < 500; $i++) posix_getppid();
    return (hrtime(true) - $start) / 500;
}

class Model {
    function save() { return batch(); }
    function change() { return $this->save(); }
}

class Controller {
    static function act() { return (new Model)->change(); }
    static function check() { return self::act(); }
}

function route() { return Controller::check(); }
function parse() { return route(); }
function serve() { return parse(); }

// The call is in an extension, whose rules sonde loads at the first stack through it.
posix_getppid();
usleep(500000);
for ($best = INF, $end = microtime(true) + 2; microtime(true) < $end;) $best = min($best, serve());
echo $best, "\n";
