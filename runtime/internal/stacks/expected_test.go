package stacks

import (
	"errors"
	"os"
	"slices"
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
			if got := names(command, "java"); got != want {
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
			if got := names(command, "python"); got != want {
				t.Errorf("%q: %v", command, got)
			}
		}
	}
}

func TestALinkNamesItsTarget(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("ruby3.1", nil, 0o600), os.Symlink("ruby3.1", "server")); err != nil {
		t.Fatal(err)
	}
	if !names([]string{"env", "./server"}, "ruby") {
		t.Error("the link was not followed")
	}
}

func names(command []string, prefix string) bool {
	return slices.ContainsFunc(commandWords(command), func(word string) bool { return hasName(word, []string{prefix}) })
}
