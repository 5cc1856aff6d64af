package tests

import (
	"fmt"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"sonde/tests/need"
)

// caseT runs the cases as testscript.Run does, but wants a reason with each skip, and lists it.
type caseT struct{ *testing.T }

func runCases(t *testing.T, params testscript.Params) {
	params.Deadline, _ = t.Deadline()
	testscript.RunT(caseT{t}, params)
}

func (t caseT) Run(name string, run func(testscript.T)) {
	t.T.Run(name, func(t *testing.T) { run(caseT{t}) })
}

func (caseT) Verbose() bool { return testing.Verbose() }

func (t caseT) Skip(reason ...any) {
	if len(reason) == 0 {
		t.Fatal("skip needs a reason")
	}
	need.Excuse(t.T, fmt.Sprint(reason...))
}
