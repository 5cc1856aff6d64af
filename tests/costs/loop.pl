# Prints the least time that a system call takes under ten Perl frames, in nanoseconds.
use strict;
use Time::HiRes 'time';

sub batch {
    my $start = time;
    getppid for 1 .. 500;
    return (time - $start) * 1e9 / 500;
}

sub Model::write { batch() }
sub Model::save { Model::write() }
sub Model::change { Model::save() }
sub Controller::act { Model::change() }
sub Controller::check { Controller::act() }
sub route { Controller::check() }
sub parse { route() }
sub serve { parse() }

my ($best, $end) = (9**9**9, time + 2);
while (time < $end) {
    my $took = serve();
    $best = $took if $took < $best;
}
print "$best\n";
