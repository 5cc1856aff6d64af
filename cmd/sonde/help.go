package main

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"strings"
	"text/tabwriter"
)

const (
	release = "0.2.0"
	// language is the version of bpftrace whose scripts sonde runs.
	language = "0.27"
)

const synopsis = `sonde traces Linux with scripts in bpftrace's language.

Usage:
  sonde [flags] FILE.bt [parameters] [-- --name=value ...]
  sonde [flags] -e PROGRAM [parameters] [-- --name=value ...]
  sonde [flags] -t TOOL [-- --name=value ...]
  sonde [flags] -                  read the script from standard input
  sonde [-i] [flags]               give a prompt
  sonde -l [PATTERN]
`

const examples = `
Examples:
  sonde -e 'profile:hz:99 /pid == cpid/ { @[ustack] = count(); }' -c './server'
  sonde -e 'uprobe:libc:malloc { @bytes[ustack] = sum(arg0); }' -p 4242
  sonde -t cpu -p 4242 --duration 30s -o cpu.html
  sonde -lv 'tracepoint:syscalls:sys_enter_open*'

A setting of the config block is also read from SONDE_NAME and BPFTRACE_NAME. See also: man sonde
`

func usage() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, group := range new(commandLine).table() {
		fmt.Fprintf(columns, "\n%s:\n", group.title)
		for _, flag := range group.flags {
			fmt.Fprintf(columns, "  %s %s\t%s\n", strings.Join(flag.names(), ", "), flag.argument, flag.description())
		}
	}
	columns.Flush()
	return synopsis + text.String() + examples
}

func parameterUsage(parameters []string) string {
	if parameters == nil {
		return "HINT: no custom program options defined.\n"
	}
	return "HINT: expected program options:\n" + strings.Join(parameters, "\n") + "\n"
}

func (f flag) names() []string {
	switch f.short {
	case "":
		return []string{"--" + f.long}
	case f.long:
		return []string{"-" + f.short}
	}
	return []string{"-" + f.short, "--" + f.long}
}

func (f flag) description() string {
	if f.choices() == nil {
		return f.help
	}
	return f.help + ": " + strings.Join(f.choices(), ", ")
}

// commit is set by packaging/install, since go build records none in a worktree, or where told not to.
var commit string

func version() string {
	recorded := "unknown"
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				recorded = fmt.Sprintf("%.12s", setting.Value)
			}
		}
	}
	return fmt.Sprintf("sonde v%s (commit %s, language of bpftrace v%s)\n", release, cmp.Or(commit, recorded), language)
}
