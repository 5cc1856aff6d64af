package session

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"sonde/bpf/features"
	"sonde/codegen/plan"
	"sonde/runtime/internal/cgroups"
	"sonde/runtime/internal/child"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/output"
	"sonde/runtime/internal/scope"
	"sonde/runtime/internal/sinks"
	"sonde/runtime/internal/tracee"
)

// Options are the choices of the command line. Only the two streams must be set.
type Options struct {
	// Command is run as a child, as User if that is set. Processes already run, and are ids or names.
	Command, User string
	Processes     []string
	// Follow widens the target to its descendants, and limits every probe to them.
	Follow bool
	// FollowImplied is set if that is only a tool's default.
	FollowImplied bool
	// OnlyCommand limits every probe to the command, as PIDs does to its processes.
	OnlyCommand bool
	// Cgroup and SystemdUnit each limit every probe to a group of processes.
	Cgroup, SystemdUnit string
	// Containers and Pods limit them to those that match any.
	Containers, Pods []string

	// Interactive is set if units come from a prompt, so that more may always follow.
	Interactive bool
	// Stdout and Stderr stand for the standard streams. Stderr must be safe for concurrent use.
	Stdout, Stderr io.Writer
	// Replies gives a prompt's writer for what the user has asked to see on a standard stream.
	// Unlike the two above, that must leave nothing out.
	Replies func(stream *os.File) io.Writer
	// Waiting, unless nil, is called when all that is left is to wait for a command that is slow to end.
	Waiting func()

	// Mode says which of the test and bench probes run.
	Mode Mode
	// ProbeFilter is a regular expression that the names of probes must match.
	ProbeFilter string
	Unsafe      bool
	// Positional and Named are the script's parameters.
	Positional []string
	Named      map[string]string
	// ContainersImplied makes ContainersParameter true by default, where containers can be named.
	ContainersImplied bool
	// EachImplied makes EachParameter true by default, if the results are a timeline.
	EachImplied bool

	// Output names a file for the results. Format and Buffering are spelt as for -f and -B.
	Output, Format, Buffering string
	Top                       int
	// Every, unless zero, is the length of the windows in which maps are written.
	Every time.Duration
	// Listen is the address to serve metrics and profiles at. The others name files for that.
	Listen, TLSCertificate, TLSKey, TokenFile string
	// OTLP is the URL of a collector to push to.
	OTLP string

	Quiet, Verbose, NoWarnings, HelperWarnings, Stats bool

	IncludeFolders, Includes, DebugFolders []string
	BTFPath, TraceableFunctions            string
	NoFeatures                             []string
	// Debug has some of DebugStages.
	Debug []string
}

// A Mode is what a run is for.
type Mode uint8

// The modes.
const (
	Trace Mode = iota
	Test
	Bench
)

// Formats lists the values of Options.Format.
func Formats() []string { return sinks.Names() }

// BufferingModes lists the values of Options.Buffering.
func BufferingModes() []string {
	return []string{string(output.Line), string(output.Full), string(output.None)}
}

// DebugStages lists the values of Options.Debug.
func DebugStages() []string { return diagnostics.Stages() }

// parsedOptions are valid Options, and what they stand for.
type parsedOptions struct {
	Options
	format      *sinks.Format
	probeFilter *regexp.Regexp
	features    *features.Set
	user        *child.User
	// cgroup is the folder of --cgroup or --unit.
	cgroup string
	// named are those of pids that -p gave by a name.
	pids, named []int
	// containers is nil unless a flag chooses any.
	containers *cgroups.Choice
	log        *diagnostics.Log
}

// EachParameter is the one with which a tool prints each event.
const EachParameter = "each"

func parseOptions(given Options) (o *parsedOptions, err error) {
	o = &parsedOptions{Options: given}
	if o.format, err = sinks.ForFile(o.Output); o.Format != "" {
		o.format, err = sinks.Named(o.Format)
	}
	if err != nil {
		return nil, err
	}
	if _, given := o.Named[EachParameter]; o.EachImplied && o.format.Timeline && !given {
		o.Named[EachParameter] = "true"
	}
	if o.Every > 0 && o.format.Document && !isPattern(o.Output) {
		return nil, fmt.Errorf("--every needs a file for each window in the %s format: give -o a name such as 'cpu-%%Y%%m%%d-%%H%%M%%S%s'", o.format.Name, o.format.Extensions[0])
	}
	if o.Buffering != "" && !slices.Contains(BufferingModes(), o.Buffering) {
		return nil, fmt.Errorf("-B: no mode %q: use line, full or none", o.Buffering)
	}
	if o.probeFilter, err = regexp.Compile(o.ProbeFilter); err != nil {
		return nil, fmt.Errorf("--probe-filter: %w", err)
	}
	if o.features, err = features.New(o.NoFeatures...); err != nil {
		return nil, fmt.Errorf("--no-feature: %w", err)
	}
	if o.User != "" {
		if o.user, err = child.LookupUser(o.User); err != nil {
			return nil, err
		}
	}
	if o.pids, o.named, err = findProcesses(o.Processes); err != nil {
		return nil, err
	}
	if o.containers, err = cgroups.Choose(o.Containers, o.Pods); err != nil {
		return nil, err
	}
	switch {
	case o.Cgroup != "":
		o.cgroup, err = scope.FindCgroup(o.Cgroup)
	case o.SystemdUnit != "":
		o.cgroup, err = scope.FindUnit(o.SystemdUnit)
	}
	dumps, dumpsErr := diagnostics.NewDumps(o.Stdout, o.Debug)
	o.log = &diagnostics.Log{Stderr: o.Stderr, Quiet: o.Quiet, Verbose: o.Verbose, NoWarnings: o.NoWarnings, Dumps: dumps}
	return o, errors.Join(err, dumpsErr)
}

// findProcesses takes ids, which commas may separate, and names.
func findProcesses(given []string) (pids, named []int, err error) {
	for _, list := range given {
		for text := range strings.SplitSeq(list, ",") {
			pid, err := strconv.Atoi(text)
			found := []int{pid}
			switch {
			case text == "" || errors.Is(err, strconv.ErrRange) || err == nil && pid <= 0:
				return nil, nil, errors.New("-p: a process id is a positive number")
			case err != nil:
				if found = scope.ProcessesNamed(text); len(found) == 0 {
					return nil, nil, fmt.Errorf("-p: no process is named %s", text)
				}
				named = append(named, found...)
			}
			pids = append(pids, found...)
		}
	}
	return pids, named, nil
}

func (o *Options) windows() plan.Windows {
	switch {
	case o.Every > 0:
		return plan.PrintWindows
	case o.hasCollectors():
		return plan.ReadWindows
	}
	return plan.NoWindows
}

// hasWindows reports whether anything but the script reads its maps during the run.
func (o *Options) hasWindows() bool { return o.windows() != plan.NoWindows }

func (o *Options) hasCollectors() bool { return o.Listen != "" || o.OTLP != "" }

// tracesScript reports whether the run is of one script, and not of its tests or of a prompt.
func (o *Options) tracesScript() bool { return o.Mode == Trace && !o.Interactive }

func (o *parsedOptions) forTracees(kernel *kernel) tracee.Options {
	stdout := os.Stdout
	if o.format.IsExclusive() && o.Output == "" { // The command's output would spoil the profile.
		stdout = os.Stderr
	}
	return tracee.Options{
		Command: o.Command, User: o.user, Stdout: stdout, Background: o.Interactive,
		PIDs: o.pids, Named: o.named, Follow: o.Follow, OnlyCommand: o.OnlyCommand, Cgroup: o.cgroup,
		Containers: o.containers, Tree: func() *cgroups.Tree { return kernel.cgroups }, Types: kernel.types, Log: o.log,
	}
}

// subject says in words what the run traces.
func (o *Options) subject() string {
	var parts []string
	for _, chosen := range [][2]string{
		{"", o.Command}, {"process ", strings.Join(o.Processes, ", ")}, {"cgroup ", o.Cgroup}, {"unit ", o.SystemdUnit},
		{"container ", strings.Join(o.Containers, ", ")}, {"pod ", strings.Join(o.Pods, ", ")},
	} {
		if chosen[1] != "" {
			parts = append(parts, chosen[0]+chosen[1])
		}
	}
	host, _ := os.Hostname() // It cannot fail on Linux.
	return cmp.Or(strings.Join(parts, " and "), "all processes") + " on " + host
}
