package golang_test

import (
	"testing"

	"sonde/runtime/internal/runtimes/golang"
	"sonde/tests/fixture"
	"sonde/tests/stepping"
	"sonde/usym/arch/x86"
	"sonde/usym/unwind"
)

func TestEveryInstruction(t *testing.T) {
	const sources, build = "cp $SRC/stepped/* .; echo module program >go.mod; ", " build -o program"
	common := stepping.Case{
		Env: []string{"GOGC=off"}, Rules: golang.Rules, SavedSP: goroutineSP,
		// Go's first new thread is its monitor. Let run, it would preempt the slow
		// goroutine so often that it never got anywhere.
		HoldsFirstThread: true,
		Switches:         `^(runtime\.(mcall|morestack|clone|goexit|mstart|gogo|jmpdefer)|gogo|crosscall(1|_amd64)|_*clone)`,
	}
	cases := map[string]stepping.Case{}
	for _, command := range append(fixture.OlderGos(t), "go") {
		pure, cgo := common, common
		pure.Build, pure.Reaches = sources+"CGO_ENABLED=0 "+command+build, "runtime.sighandler main.main"
		pure.Rewrites = `^runtime...sigctxt..(preparePanic|pushCall|set_r)`
		cgo.Build, cgo.Reaches = sources+"CGO_ENABLED=1 "+command+build, "main.grow relay main.main"
		cases[command], cases[command+", cgo with a stack move"] = pure, cgo
	}
	stepping.Run(t, cases)
}

// goroutineSP stands in for the kernel's walker, for the releases of Go that need it.
func goroutineSP(process unwind.Process, threadPointer uint64) uint64 {
	word := func(base uint64, index int) uint64 {
		value, _ := process.Word(base + uint64(x86.WordSize*index))
		return value
	}
	const gThread, gSavedSP, mGoroutine, mGoroutineBefore110 = 6, 7, 24, 19
	m := word(word(threadPointer, -1), gThread)
	if g := word(m, mGoroutine); word(g, gThread) == m {
		return word(g, gSavedSP)
	}
	return word(word(m, mGoroutineBefore110), gSavedSP+1)
}
