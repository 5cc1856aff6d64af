package stacks

import "testing"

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
