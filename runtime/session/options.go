package session

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"sonde/runtime/internal/formats"
	"sonde/runtime/internal/output"
)

// Options are the choices of the command line. Only the two streams must be set.
type Options struct {
	// Command is run as a child, as User if that is set. PIDs are processes that already run.
	Command, User string
	PIDs          []int
	// Follow widens the target to its descendants, and limits every probe to them.
	Follow bool
	// FollowImplied is set if that is only a tool's default.
	FollowImplied bool
	// OnlyCommand limits every probe to the command, as PIDs does to its processes.
	OnlyCommand bool
	// Cgroup and SystemdUnit each limit every probe to a group of processes.
	Cgroup, SystemdUnit string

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

	// Output names a file for the results. Format and Buffering are spelt as for -f and -B.
	Output, Format, Buffering string
	Top                       int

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

// The stages that -d shows. Their names are bpftrace's.
const (
	stageTree      = "ast"
	stageTypes     = "types"
	stageIR        = "codegen"
	stageOptimised = "codegen-opt"
	stageListing   = "dis"
	stageVerifier  = "verifier"
	allStages      = "all"
)

// Formats lists the values of Options.Format.
func Formats() []string { return formats.Names() }

// BufferingModes lists the values of Options.Buffering.
func BufferingModes() []string {
	return []string{string(output.Line), string(output.Full), string(output.None)}
}

// DebugStages lists the values of Options.Debug.
func DebugStages() []string {
	return []string{stageTree, stageTypes, stageIR, stageOptimised, stageListing, stageVerifier, allStages}
}

func (o *Options) checkStages() error {
	for _, stage := range o.Debug {
		if !slices.Contains(DebugStages(), stage) {
			return fmt.Errorf("-d: no stage %q: use %s", stage, strings.Join(DebugStages(), ", "))
		}
	}
	return nil
}

func (o *Options) shows(stage string) bool {
	return slices.Contains(o.Debug, stage) || slices.Contains(o.Debug, allStages)
}
