package stacks

import (
	"os"
	"testing"
)

func TestAShellScriptNamesAProgram(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("wrapper", []byte("#!/bin/sh\nexec \"$JAVA_HOME/bin/java\" Main\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, commands := range map[bool][][]string{
		true:  {{"/bin/sh", "./wrapper", "build"}, {"/bin/bash", "-e", "wrapper"}, {"/usr/bin/env", "bash", "wrapper"}},
		false: {{"cat", "wrapper"}, {"sh", "missing"}, {"sh", "."}, nil},
	} {
		for _, command := range commands {
			if got := namesProgram(withScript(command), []string{"java"}); got != want {
				t.Errorf("%q: %v", command, got)
			}
		}
	}
}

func TestCommandNamesAProgram(t *testing.T) {
	for want, commands := range map[bool][][]string{
		true:  {{"/usr/bin/env", "python3", "./tool"}, {"sh", "-c", "cd x&&/opt/bin/python3.12 a.py"}, {"sh", "-c", "echo $(python -V)"}},
		false: {{"./server", "--no-python"}, {"sh", "-c", "make"}, nil},
	} {
		for _, command := range commands {
			if got := namesProgram(command, []string{"python"}); got != want {
				t.Errorf("%q: %v", command, got)
			}
		}
	}
}
