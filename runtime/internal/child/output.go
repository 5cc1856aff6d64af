package child

import (
	"cmp"
	"io"
	"os"
	"os/exec"
	"sync"
)

// Output is command.Output for a command of system(), which inherits what the command of -c does.
// It uses Path, Args and Env, gives the command no input, and copies its stderr to messages.
func Output(command *exec.Cmd, messages io.Writer) ([]byte, error) {
	stdin, stdinErr := noInput()
	output, stdout, stdoutErr := os.Pipe()
	complaints, stderr, stderrErr := os.Pipe()
	defer output.Close()
	defer complaints.Close()
	p := program{path: command.Path, argv: command.Args, env: command.Env, streams: [3]*os.File{stdin, stdout, stderr}}
	var process *os.Process
	err := cmp.Or(stdinErr, stdoutErr, stderrErr)
	if err == nil {
		process, err = p.start()
	}
	for _, stream := range p.streams {
		stream.Close()
	}
	if err != nil {
		return nil, &os.PathError{Op: "start", Path: p.path, Err: err}
	}
	var copying sync.WaitGroup
	copying.Go(func() {
		defer complaints.Close()
		_, _ = io.Copy(messages, complaints) // There is nowhere to say that this failed.
	})
	text, readErr := io.ReadAll(output)
	copying.Wait()
	state, err := process.Wait()
	if err == nil && !state.Success() {
		err = &exec.ExitError{ProcessState: state}
	}
	return text, cmp.Or(err, readErr)
}
