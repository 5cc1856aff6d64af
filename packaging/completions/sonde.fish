# Generated from cmd/sonde/testdata/sonde.fish.tmpl by: go test ./cmd/sonde -run Reference -update
function __sonde_tools
    echo list\t'name the tools'
    sonde -t list | string replace -r ' +' \t
end

function __sonde_parameters
    set -l tool (commandline -p | string match -rg ' (?:-t|--tool)[ =]+(\S+)')
    sonde -t $tool --help 2>/dev/null | string replace -rf '^  (--[\w-]+=)\S* +' '$1\t'
end

complete -c sonde -f -n 'contains -- -- (commandline -opc)' -a '(__sonde_parameters)'
complete -c sonde -s e -d 'run this program' -x
complete -c sonde -s t -l tool -d 'run a ready-made tool; -t list names them, and --help describes one' -xa '(__sonde_tools)'
complete -c sonde -l source -d 'with -t, print the tool\'s script'
complete -c sonde -s i -l interactive -d 'give a prompt, at which to add probes and look at maps'
complete -c sonde -s l -l list -d 'list the probes that match a pattern, or those of a program'
complete -c sonde -l fmt -d 'print the script in the standard layout'
complete -c sonde -l test -d 'run the test probes'
complete -c sonde -l bench -d 'time the bench probes'
complete -c sonde -l mode -d 'what to do in place of tracing (codegen only compiles)' -xa 'test bench format codegen'
complete -c sonde -l dry-run -d 'load and attach the probes, then stop'
complete -c sonde -l info -d 'show what this kernel supports'
complete -c sonde -s h -l help -d 'show this help'
complete -c sonde -s V -l version -d 'show the version'
complete -c sonde -s c -l cmd -d 'run COMMAND, limit uprobes and USDTs to it, and end with it' -xa '(__fish_complete_command)'
complete -c sonde -s p -l pid -d 'trace only this process, or those of this name, and end with them; repeat it for several' -xa '(__fish_complete_pids)'
complete -c sonde -l follow -d 'trace only the target of -c or -p and its descendants; this is the default for tools'
complete -c sonde -l cgroup -d 'trace only the processes in this cgroup' -xa '(__fish_complete_directories)'
complete -c sonde -l unit -d 'trace only the processes of this systemd unit' -x
complete -c sonde -l container -d 'trace only these containers, also if they start later; repeat it, or use *' -x
complete -c sonde -l pod -d 'trace only the containers of these pods, likewise' -x
complete -c sonde -l user -d 'run COMMAND as this user, who also gets the -o file' -xa '(__fish_complete_users)'
complete -c sonde -l duration -d 'end after this long, such as 30s or 5m' -x
complete -c sonde -l probe-filter -d 'use only the probes whose names match' -x
complete -c sonde -l unsafe -d 'allow system(), signal(), override() and unchecked probes'
complete -c sonde -s o -l output -d 'write results to FILE' -rF
complete -c sonde -s f -d 'the format of the results' -xa 'text json timeline folded pprof flamegraph'
complete -c sonde -s B -d 'how results are buffered' -xa 'line full none'
complete -c sonde -l top -d 'print only the N largest rows of each map at the end' -x
complete -c sonde -l every -d 'write the maps after each window of this length; with a % in -o, each to a file named by strftime' -x
complete -c sonde -s q -l quiet -d 'leave out the Attached line and progress'
complete -c sonde -s v -l verbose -d 'say more; with -l, show arguments and types'
complete -c sonde -s k -l warnings -d 'warn when a memory read or a map look-up fails'
complete -c sonde -l no-warnings -d 'print no warnings'
complete -c sonde -l stats -d 'print sonde\'s own counters at the end'
complete -c sonde -l listen -d 'serve metrics, profiles and a flame graph; an address with no host, such as :9435, means loopback' -x
complete -c sonde -l tls-cert -d 'serve HTTPS with this certificate' -rF
complete -c sonde -l tls-key -d 'the key of that certificate' -rF
complete -c sonde -l token-file -d 'serve only clients with the bearer token in FILE' -rF
complete -c sonde -l otlp -d 'push metrics, profiles and printf\'s lines to an OpenTelemetry collector; env takes the URL from OTEL_* too' -x
complete -c sonde -s I -d 'search DIR for C headers' -xa '(__fish_complete_directories)'
complete -c sonde -l include -d 'include a C header before the script' -rF
complete -c sonde -l debuginfo -d 'search these folders for debug files' -xa '(__fish_complete_directories)'
complete -c sonde -l btf-path -d 'take kernel types from a BTF or ELF file, or from a BTFHub tree' -rF
complete -c sonde -l make-btf-bundle -d 'reduce a BTFHub tree to a bundle for embedding' -xa '(__fish_complete_directories)'
complete -c sonde -l traceable-functions -d 'take the list of traceable kernel functions from FILE' -rF
complete -c sonde -l no-feature -d 'do without features that --info lists' -x
complete -c sonde -s d -l debug -d 'show a stage of compiling' -xa 'ast types codegen codegen-opt dis verifier all'
