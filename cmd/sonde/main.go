// Command sonde traces Linux with scripts in bpftrace's language.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"sonde/cmd/sonde/internal/input"
	"sonde/cmd/sonde/internal/repl"
	"sonde/lang/diag"
	"sonde/runtime/session"
)

func main() { session.Main(func() { exit(run(os.Args[1:])) }) }

func exit(status int, err error) {
	switch {
	case errors.Is(err, syscall.EPIPE):
		status = signalStatus(syscall.SIGPIPE) // The reader has had enough.
	case err != nil:
		status = 1
		input.Complain(os.Stderr, err)
	}
	os.Exit(status)
}

func run(args []string) (status int, err error) {
	c, err := parseCommandLine(args)
	switch {
	case err != nil:
		return 0, fmt.Errorf("%w (see sonde --help)", err)
	case c.describesTool():
		return 0, c.describeTool()
	case c.help:
		_, err = fmt.Print(usage())
		return 0, err
	case c.version:
		_, err = fmt.Print(version())
		return 0, err
	case len(args) == 0 && repl.HasTerminal():
		c.Interactive = true
	case len(args) == 0:
		fmt.Fprint(os.Stderr, usage())
		return 1, nil
	}
	script, err := c.readScript()
	if err != nil {
		return 0, err
	}
	if c.format {
		return 0, printFormatted(script, c.Output)
	}
	options := c.sessionOptions()
	var console *repl.Console
	if c.Interactive {
		console = repl.NewConsole()
		options.Stdout, options.Stderr, options.Replies = console.Stdout, console.Stderr, console.Replies
	}
	s, err := session.New(options)
	if err != nil {
		return 0, err
	}
	defer func() { err = cmp.Or(err, s.Close()) }()
	switch {
	case c.info:
		return 0, s.Info(os.Stdout)
	case c.bundleTree != "":
		return 0, s.WriteBTFBundle(c.bundleTree)
	case c.Interactive:
		return c.runPrompt(s, console, script)
	case script == nil:
		return 0, s.Lister().List(os.Stdout, cmp.Or(strings.Join(c.operands, ","), "*"))
	}
	if status, err = c.runScript(s, script); c.tool != "" && !c.Verbose {
		err = withoutSource(err)
	}
	return status, err
}

// readScript takes the script's name off the operands. It returns nil if the command needs no script.
func (c *commandLine) readScript() (*diag.File, error) {
	switch {
	case c.tool != "":
		return c.readTool()
	case c.hasProgram:
		return diag.NewFile("stdin", c.program), nil
	case c.info, c.bundleTree != "", c.Interactive && len(c.operands) == 0, c.list && (len(c.operands) == 0 || !isScript(c.operands[0])):
		return nil, nil
	case len(c.operands) == 0:
		return nil, errors.New("no script: give a file, -e PROGRAM or -t TOOL (see sonde --help)")
	}
	name := c.operands[0]
	c.operands = c.operands[1:]
	return input.Read(name)
}

// isScript tells a file from a pattern, after -l.
func isScript(operand string) bool {
	info, err := os.Stat(operand)
	return operand == "-" || err == nil && !info.IsDir() || strings.HasSuffix(operand, ".bt") && !strings.Contains(operand, ":")
}

func (c *commandLine) sessionOptions() session.Options {
	options := c.Options
	options.Stdout, options.Stderr, options.Waiting = os.Stdout, os.Stderr, exitAtNextSignal
	options.BTFPath = cmp.Or(c.BTFPath, os.Getenv("SONDE_BTF"), os.Getenv("BPFTRACE_BTF"))
	options.Positional, options.Named = c.operands, map[string]string{}
	// A collector has the profiles of many machines to tell apart.
	options.ContainersImplied = (c.Listen != "" || c.OTLP != "") && c.toolHas(session.ContainersParameter)
	options.EachImplied = c.toolHas(session.EachParameter)
	for _, parameter := range c.parameters {
		if parameter == "--help" {
			c.parameterHelp = true
		} else if named, ok := strings.CutPrefix(parameter, "--"); ok {
			name, value, hasValue := strings.Cut(named, "=")
			if options.Named[name] = value; !hasValue {
				options.Named[name] = "true"
			}
		} else {
			options.Positional = append(options.Positional, parameter)
		}
	}
	switch {
	case c.test:
		options.Mode = session.Test
	case c.bench:
		options.Mode = session.Bench
	}
	return options
}

func (c *commandLine) runScript(s *session.Session, script *diag.File) (int, error) {
	if !c.list && !c.parameterHelp && c.mode != "codegen" {
		if err := session.CheckPrivileges(); err != nil {
			return 0, err
		}
	}
	unit, err := s.Check(script)
	switch {
	case err != nil:
		return 0, err
	case c.parameterHelp:
		_, err = fmt.Print(parameterUsage(unit.Parameters()))
		return 0, err
	case c.list:
		return 0, s.Lister().ListUnit(os.Stdout, unit)
	case c.mode == "codegen":
		return 0, s.Compile(unit)
	}
	if err := s.Attach(unit); err != nil || c.dryRun {
		return 0, err
	}
	// Until now a signal has simply ended sonde, and with it the probes and the child.
	ctx, cancel := untilEnd(syscall.SIGINT)
	defer cancel()
	ctx = s.Until(ctx, c.duration)
	if err := s.Start(unit); err != nil {
		return 0, err
	}
	passed := true
	switch {
	case c.test:
		passed, err = s.Tester().RunTests(unit)
	case c.bench:
		err = s.Tester().RunBenchmarks(unit)
	case unit.Lasts():
		_, err = s.Wait(ctx)
	}
	status, finishErr := s.Finish()
	switch {
	case !passed:
		status = 1
	case c.test: // A test's exit() has already passed or failed it.
		status = 0
	}
	return status, cmp.Or(err, finishErr)
}

func (c *commandLine) runPrompt(s *session.Session, console *repl.Console, script *diag.File) (int, error) {
	if err := session.CheckPrivileges(); err != nil {
		return 0, err
	}
	var interrupt []os.Signal
	if !repl.HasTerminal() { // On a terminal, Ctrl-C only ends the line.
		interrupt = append(interrupt, syscall.SIGINT)
	}
	ctx, cancel := untilEnd(interrupt...)
	defer cancel()
	err := repl.Run(s.Until(ctx, c.duration), s, console, script)
	status, finishErr := s.Finish()
	return status, cmp.Or(err, finishErr)
}
