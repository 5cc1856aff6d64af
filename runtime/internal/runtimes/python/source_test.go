package python

import (
	"os"
	"testing"

	"sonde/tests/need"
)

// From 3.11 on, the compiler itself says what the names are.
func TestDefinitionsAgreeWithTheCompiler(t *testing.T) {
	need.Program(t, "/usr/bin/python3")
	var files map[string][]struct {
		Definition
		Want string
	}
	decodeOutput(t, &files, "/usr/bin/python3", "testdata/definitions.py")
	compared := 0
	for path, codes := range files {
		got := ReadDefinitions(os.Getpid(), path)
		for _, code := range codes {
			if compared++; got[code.Definition] != code.Want {
				t.Errorf("%s:%d: got %q, want %q", path, code.FirstLine, got[code.Definition], code.Want)
			}
		}
	}
	if compared < 1000 {
		t.Errorf("only %d definitions", compared)
	}
}

func FuzzDefinitions(f *testing.F) {
	f.Add("class A:\n  @x\n  def b(c='\\\n'): global d\n\\")
	f.Fuzz(func(t *testing.T, source string) {
		for definition, qualified := range definitionsIn(source) {
			if definition.FirstLine < 1 || len(qualified) < len(definition.Name) {
				t.Errorf("%+v is %q", definition, qualified)
			}
		}
	})
}
