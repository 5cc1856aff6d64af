#compdef sonde
# Generated from cmd/sonde/testdata/sonde.zsh.tmpl by: go test ./cmd/sonde -run Reference -update

local sonde=$words[1] tool=${words[${words[(I)(-t|--tool)]} + 1]}
if (( ${words[(i)--]} < CURRENT )); then
  tool=${${words[(r)--tool=*]#*=}:-$tool}
  compadd -S '' -- $($sonde -t $tool --help 2>/dev/null | grep -Po '^  \K--[\w-]+=')
  return
fi

_sonde_tools() {
  local -a tools=('list:name the tools' ${(f)"$($sonde -t list | sed -E 's/ +/:/')"})
  _describe tool tools
}

_arguments -s \
  '*-e+[run this program]:PROGRAM: ' \
  '*-t+[run a ready-made tool; -t list names them, and --help describes one]:TOOL:_sonde_tools' \
  '*--tool=[run a ready-made tool; -t list names them, and --help describes one]:TOOL:_sonde_tools' \
  '*--source[with -t, print the tool'\''s script]' \
  '*-i[give a prompt, at which to add probes and look at maps]' \
  '*--interactive[give a prompt, at which to add probes and look at maps]' \
  '*-l[list the probes that match a pattern, or those of a program]' \
  '*--list[list the probes that match a pattern, or those of a program]' \
  '*--fmt[print the script in the standard layout]' \
  '*--test[run the test probes]' \
  '*--bench[time the bench probes]' \
  '*--mode=[what to do in place of tracing (codegen only compiles)]:MODE:(test bench format codegen)' \
  '*--dry-run[load and attach the probes, then stop]' \
  '*--info[show what this kernel supports]' \
  '*-h[show this help]' \
  '*--help[show this help]' \
  '*-V[show the version]' \
  '*--version[show the version]' \
  '*-c+[run COMMAND, limit uprobes and USDTs to it, and end with it]:COMMAND:_cmdstring' \
  '*--cmd=[run COMMAND, limit uprobes and USDTs to it, and end with it]:COMMAND:_cmdstring' \
  '*-p+[trace only this process, or those of this name, and end with them; repeat it for several]:PID|NAME:_pids' \
  '*--pid=[trace only this process, or those of this name, and end with them; repeat it for several]:PID|NAME:_pids' \
  '*--follow[trace only the target of -c or -p and its descendants; this is the default for tools]' \
  '*--cgroup=[trace only the processes in this cgroup]:PATH:_files -/' \
  '*--unit=[trace only the processes of this systemd unit]:NAME: ' \
  '*--container=[trace only these containers, also if they start later; repeat it, or use *]:NAME|ID: ' \
  '*--pod=[trace only the containers of these pods, likewise]:[NAMESPACE/]NAME: ' \
  '*--user=[run COMMAND as this user, who also gets the -o file]:USER:_users' \
  '*--duration=[end after this long, such as 30s or 5m]:TIME: ' \
  '*--probe-filter=[use only the probes whose names match]:REGEX: ' \
  '*--unsafe[allow system(), signal(), override() and unchecked probes]' \
  '*-o+[write results to FILE]:FILE:_files' \
  '*--output=[write results to FILE]:FILE:_files' \
  '*-f+[the format of the results]:FORMAT:(text json timeline folded pprof flamegraph)' \
  '*-B+[how results are buffered]:MODE:(line full none)' \
  '*--top=[print only the N largest rows of each map at the end]:N: ' \
  '*--every=[write the maps after each window of this length; with a % in -o, each to a file named by strftime]:TIME: ' \
  '*-q[leave out the Attached line and progress]' \
  '*--quiet[leave out the Attached line and progress]' \
  '*-v[say more; with -l, show arguments and types]' \
  '*--verbose[say more; with -l, show arguments and types]' \
  '*-k[warn when a memory read or a map look-up fails]' \
  '*--warnings[warn when a memory read or a map look-up fails]' \
  '*--no-warnings[print no warnings]' \
  '*--stats[print sonde'\''s own counters at the end]' \
  '*--listen=[serve metrics, profiles and a flame graph; an address with no host, such as :9435, means loopback]:ADDRESS: ' \
  '*--tls-cert=[serve HTTPS with this certificate]:FILE:_files' \
  '*--tls-key=[the key of that certificate]:FILE:_files' \
  '*--token-file=[serve only clients with the bearer token in FILE]:FILE:_files' \
  '*--otlp=[push metrics, profiles and printf'\''s lines to an OpenTelemetry collector; env takes the URL from OTEL_* too]:URL: ' \
  '*-I+[search DIR for C headers]:DIR:_files -/' \
  '*--include=[include a C header before the script]:FILE:_files' \
  '*--debuginfo=[search these folders for debug files]:DIR[\:DIR]:_files -/' \
  '*--btf-path=[take kernel types from a BTF or ELF file, or from a BTFHub tree]:FILE|DIR:_files' \
  '*--make-btf-bundle=[reduce a BTFHub tree to a bundle for embedding]:DIR:_files -/' \
  '*--traceable-functions=[take the list of traceable kernel functions from FILE]:FILE:_files' \
  '*--no-feature=[do without features that --info lists]:NAME[,NAME]: ' \
  '*-d+[show a stage of compiling]:STAGE[,STAGE]:(ast types codegen codegen-opt dis verifier all)' \
  '*--debug=[show a stage of compiling]:STAGE[,STAGE]:(ast types codegen codegen-opt dis verifier all)' \
  '*:script:_files -g "*.bt"'
