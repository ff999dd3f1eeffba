# A worker in Perl: snug run FILE... --worker -- perl worker.pl
use strict;
use warnings;
use IO::Handle;
use JSON::PP;

sub count_lines {
    my ($path) = @_;
    open(my $file, '<', $path) or die "$path: $!\n";
    my $lines = 0;
    $lines++ while <$file>;
    return { lines => $lines };
}

open(my $tasks,   '<&=', $ENV{SNUG_WORKER_IN})  or die "run me with snug --worker\n";
open(my $answers, '>&=', $ENV{SNUG_WORKER_OUT}) or die "run me with snug --worker\n";
$_->autoflush for $answers, \*STDOUT;

while (my $line = <$tasks>) {
    my $task = decode_json($line);
    local @ENV{ keys %{ $task->{env} } } = values %{ $task->{env} };    # TMPDIR, among others
    my $result = eval { count_lines($task->{input}) };
    print {$answers} encode_json($result ? { result => $result } : { error => $@ }), "\n";
}
