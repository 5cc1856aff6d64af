package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"sonde/runtime/session"
)

// commandLine is what the user asked for.
type commandLine struct {
	session.Options
	program, tool, mode, bundleTree string
	hasProgram                      bool
	duration                        time.Duration

	help, version, source, info, list, dryRun, test, bench, format, parameterHelp bool

	// operands come before "--", and parameters after it.
	operands, parameters []string
}

// A flag is one row of the table from which the parser, the help, the manual page and the completions are made.
type flag struct {
	// long and short are its names. A long name of one letter is not shown.
	long, short string
	// argument names its value in the help, and is empty for a switch.
	argument string
	// value points to where it is stored: a bool, an int, a string, a []string or a time.Duration.
	value any
	help  string
}

type flagGroup struct {
	title string
	flags []flag
}

func (c *commandLine) table() []flagGroup {
	return []flagGroup{
		{"What to do", []flag{
			{"e", "e", "PROGRAM", &c.program, "run this program"},
			{"tool", "t", "TOOL", &c.tool, "run a ready-made tool; -t list names them, and --help describes one"},
			{"source", "", "", &c.source, "with -t, print the tool's script"},
			{"interactive", "i", "", &c.Interactive, "give a prompt, at which to add probes and look at maps"},
			{"list", "l", "", &c.list, "list the probes that match a pattern, or those of a program"},
			{"fmt", "", "", &c.format, "print the script in the standard layout"},
			{"test", "", "", &c.test, "run the test probes"},
			{"bench", "", "", &c.bench, "time the bench probes"},
			{"mode", "", "MODE", &c.mode, "what to do in place of tracing (codegen only compiles)"},
			{"dry-run", "", "", &c.dryRun, "load and attach the probes, then stop"},
			{"info", "", "", &c.info, "show what this kernel supports"},
			{"help", "h", "", &c.help, "show this help"},
			{"version", "V", "", &c.version, "show the version"},
		}},
		{"What to trace", []flag{
			{"cmd", "c", "COMMAND", &c.Command, "run COMMAND, limit uprobes and USDTs to it, and end with it"},
			{"pid", "p", "PID|NAME", &c.Processes, "trace only this process, or those of this name, and end with them; repeat it for several"},
			{"follow", "", "", &c.Follow, "trace only the target of -c or -p and its descendants; this is the default for tools"},
			{"cgroup", "", "PATH", &c.Cgroup, "trace only the processes in this cgroup"},
			{"unit", "", "NAME", &c.SystemdUnit, "trace only the processes of this systemd unit"},
			{"container", "", "NAME|ID", &c.Containers, "trace only these containers, also if they start later; repeat it, or use *"},
			{"pod", "", "[NAMESPACE/]NAME", &c.Pods, "trace only the containers of these pods, likewise"},
			{"user", "", "USER", &c.User, "run COMMAND as this user, who also gets the -o file"},
			{"duration", "", "TIME", &c.duration, "end after this long, such as 30s or 5m"},
			{"probe-filter", "", "REGEX", &c.ProbeFilter, "use only the probes whose names match"},
			{"unsafe", "", "", &c.Unsafe, "allow system(), signal(), override() and unchecked probes"},
		}},
		{"Output", []flag{
			{"output", "o", "FILE", &c.Output, "write results to FILE"},
			{"f", "f", "FORMAT", &c.Format, "the format of the results"},
			{"B", "B", "MODE", &c.Buffering, "how results are buffered"},
			{"top", "", "N", &c.Top, "print only the N largest rows of each map at the end"},
			{"every", "", "TIME", &c.Every, "write the maps after each window of this length; with a % in -o, each to a file named by strftime"},
			{"quiet", "q", "", &c.Quiet, "leave out the Attached line and progress"},
			{"verbose", "v", "", &c.Verbose, "say more; with -l, show arguments and types"},
			{"warnings", "k", "", &c.HelperWarnings, "warn when a memory read or a map look-up fails"},
			{"no-warnings", "", "", &c.NoWarnings, "print no warnings"},
			{"stats", "", "", &c.Stats, "print sonde's own counters at the end"},
		}},
		{"Collectors", []flag{
			{"listen", "", "ADDRESS", &c.Listen, "serve metrics, profiles and a flame graph; an address with no host, such as :9435, means loopback"},
			{"tls-cert", "", "FILE", &c.TLSCertificate, "serve HTTPS with this certificate"},
			{"tls-key", "", "FILE", &c.TLSKey, "the key of that certificate"},
			{"token-file", "", "FILE", &c.TokenFile, "serve only clients with the bearer token in FILE"},
			{"otlp", "", "URL", &c.OTLP, "push metrics, profiles and printf's lines to an OpenTelemetry collector; env takes the URL from OTEL_* too"},
		}},
		{"Types and symbols", []flag{
			{"I", "I", "DIR", &c.IncludeFolders, "search DIR for C headers"},
			{"include", "", "FILE", &c.Includes, "include a C header before the script"},
			{"debuginfo", "", "DIR[:DIR]", &c.DebugFolders, "search these folders for debug files"},
			{"btf-path", "", "FILE|DIR", &c.BTFPath, "take kernel types from a BTF or ELF file, or from a BTFHub tree"},
			{"make-btf-bundle", "", "DIR", &c.bundleTree, "reduce a BTFHub tree to a bundle for embedding"},
			{"traceable-functions", "", "FILE", &c.TraceableFunctions, "take the list of traceable kernel functions from FILE"},
		}},
		{"Troubleshooting", []flag{
			{"no-feature", "", "NAME[,NAME]", &c.NoFeatures, "do without features that --info lists"},
			{"debug", "d", "STAGE[,STAGE]", &c.Debug, "show a stage of compiling"},
		}},
	}
}

// choices returns the values that the flag takes, if they are few.
func (f flag) choices() []string {
	return map[string][]string{"mode": modes, "f": session.Formats(), "B": session.BufferingModes(), "debug": session.DebugStages()}[f.long]
}

// minWindow leaves time for the kernel's grace period, which each window waits for.
const minWindow = 100 * time.Millisecond

var modes = []string{"test", "bench", "format", "codegen"}

// obsolete are switches of bpftrace's that have nothing to do here: BTF is always used,
// and the kernel raises a USDT's semaphore in every process.
var obsolete = []string{"btf", "usdt-file-activation"}

// aboutLLVM are flags of bpftrace's that have no counterpart.
var aboutLLVM = []string{"emit-elf", "emit-llvm", "verify-llvm-ir"}

func (f flag) define(set *pflag.FlagSet) {
	switch value := f.value.(type) {
	case *bool:
		set.BoolVarP(value, f.long, f.short, false, "")
	case *int:
		set.IntVarP(value, f.long, f.short, 0, "")
	case *string:
		set.StringVarP(value, f.long, f.short, "", "")
	case *[]string:
		set.StringArrayVarP(value, f.long, f.short, nil, "")
	case *time.Duration:
		set.DurationVarP(value, f.long, f.short, 0, "")
	}
}

func parseCommandLine(args []string) (*commandLine, error) {
	c := &commandLine{}
	set := pflag.NewFlagSet("sonde", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	for _, group := range c.table() {
		for _, flag := range group.flags {
			flag.define(set)
		}
	}
	for _, name := range slices.Concat(obsolete, aboutLLVM) {
		set.Bool(name, false, "")
	}
	set.IntSlice("dwarf-pid", nil, "") // Every process is unwound, named or not.
	if err := set.Parse(args); err != nil {
		if unknown := (*pflag.NotExistError)(nil); errors.As(err, &unknown) && c.toolHas(unknown.GetSpecifiedName()) {
			err = fmt.Errorf("--%s is a parameter of the tool, so it goes last, after --", unknown.GetSpecifiedName())
		}
		return nil, err
	}
	for _, name := range aboutLLVM {
		if set.Changed(name) {
			return nil, fmt.Errorf("--%s is about LLVM, which sonde does not use; -d shows the generated code", name)
		}
	}
	c.operands, c.hasProgram = set.Args(), set.Changed("e")
	if dash := set.ArgsLenAtDash(); dash >= 0 {
		c.operands, c.parameters = c.operands[:dash], c.operands[dash:]
	}
	c.DebugFolders, c.NoFeatures, c.Debug = splitEach(c.DebugFolders, ":"), splitEach(c.NoFeatures, ","), splitEach(c.Debug, ",")
	return c, c.validate(set.Changed)
}

func splitEach(lists []string, separator string) []string {
	var items []string
	for _, list := range lists {
		items = append(items, strings.Split(list, separator)...)
	}
	return items
}

func (c *commandLine) validate(given func(flag string) bool) error {
	for _, rule := range []struct {
		broken  bool
		message string
	}{
		{given("cmd") && given("pid"), "cannot use both -c and -p"},
		{given("tool") && given("e"), "cannot use both -t and -e"},
		{given("tool") && c.tool == "", "-t: the name is empty"},
		{c.source && !given("tool"), "--source needs -t"},
		{given("cmd") && c.Command == "", "-c: the command is empty"},
		{given("cgroup") && given("unit"), "cannot use both --cgroup and --unit"},
		{(given("container") || given("pod")) && (given("cgroup") || given("unit") || given("cmd") || given("pid")), "--container and --pod do not go with -c, -p, --cgroup or --unit"},
		{c.Follow && !given("cmd") && !given("pid"), "--follow needs -c or -p"},
		{given("user") && !given("cmd") && !given("output"), "--user needs -c or -o"},
		{given("duration") && c.duration <= 0, "--duration must be more than zero"},
		{given("every") && c.Every < minWindow, fmt.Sprint("--every must be at least ", minWindow)},
		{(given("every") || given("listen") || given("otlp")) && (c.Interactive || c.test || c.bench), "--every, --listen and --otlp go only with a script that traces"},
		{given("listen") && c.Listen == "" || given("otlp") && c.OTLP == "", "--listen and --otlp need an address"},
		{!given("listen") && (given("tls-cert") || given("tls-key") || given("token-file")), "--tls-cert, --tls-key and --token-file need --listen"},
		{given("tls-cert") && c.TLSCertificate == "" || given("token-file") && c.TokenFile == "", "--tls-cert and --token-file need the name of a file"},
		{given("tls-cert") != given("tls-key"), "--tls-cert and --tls-key go together"},
		{given("top") && c.Top <= 0, "--top must be more than zero"},
		{c.Interactive && (c.test || c.bench || c.list || c.format || c.dryRun || given("mode")), "-i goes only with tracing"},
		{c.test && c.bench, "cannot use both --test and --bench"},
		{c.mode != "" && !slices.Contains(modes, c.mode), "--mode takes test, bench, format or codegen"},
	} {
		if rule.broken {
			return errors.New(rule.message)
		}
	}
	if given("tool") { // A tool has no filter of its own.
		c.FollowImplied = !given("follow") && (given("cmd") || given("pid"))
		c.Follow = c.Follow || c.FollowImplied
		c.OnlyCommand = given("cmd")
	}
	c.test, c.bench, c.format = c.test || c.mode == "test", c.bench || c.mode == "bench", c.format || c.mode == "format"
	return nil
}
