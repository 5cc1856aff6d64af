use Data::Dumper;
use Text::Wrap;

sub words { map { $_ => length } split /\W+/, shift }
wrap("", "", Dumper({words(join " ", map { "word$_" } 1 .. 200)})) while 1;
