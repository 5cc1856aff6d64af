package walker

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"sonde/bpf/loader"
	"sonde/tests/need"
)

// Generated code can make do with one small frame, so that is what each entry point must leave it.
func TestEveryKernelHasRoomForTheLibrary(t *testing.T) {
	const coarsestUnit = 32
	graph := must(CallGraph())
	for _, name := range []string{UserStack, KernelStack, UserSymbol, ProcessID, EnterThread, AskUserStack, IteratedKernelStack} {
		depth := graph.Depth(coarsestUnit, name)
		if graph[name].Bytes == 0 && graph[name].Callees == nil || depth.Bytes > loader.MaxStackBytes-2*coarsestUnit || depth.Calls >= loader.MaxCalls {
			t.Errorf("%s has the frame %+v, and takes %+v", name, graph[name], depth)
		}
	}
}

// The verifier leaves out the code that the settings rule out, so it may drop a function, or find its
// frame smaller. The others come in their order.
func TestFramesAreAsTheVerifierFindsThem(t *testing.T) {
	need.Root(t)
	f := newFixture(t, nil)
	spec := &ebpf.ProgramSpec{Type: ebpf.RawTracepoint, License: "GPL", Instructions: asm.Instructions{
		asm.Mov.Imm(asm.R2, 0), asm.Call.Label(UserStack), asm.Mov.Imm(asm.R0, 0), asm.Return(),
	}}
	f.loader.Options.LogLevel = ebpf.LogLevelStats
	program := must(f.loader.Load(spec))
	defer program.Close()
	found := frameSizes(program.VerifierLog)[1:]

	graph := must(CallGraph())
	for _, instruction := range must(f.loader.Link(spec.Instructions)) {
		if name := instruction.Symbol(); name != "" && len(found) > 0 && (graph[name].Bytes+7)/8*8 >= must(strconv.Atoi(found[0])) {
			found = found[1:]
		}
	}
	if len(found) > 0 {
		t.Errorf("no functions were measured as large as %v, in\n%s", found, program.VerifierLog)
	}
}

// frameSizes reads each function's from the verifier's log, which has them on one line or, in newer kernels, on many.
func frameSizes(log string) (sizes []string) {
	for _, match := range regexp.MustCompile(`(?m)^subprog \d+ .* stack (\d+)$`).FindAllStringSubmatch(log, -1) {
		sizes = append(sizes, match[1])
	}
	if sizes == nil {
		sizes = strings.Split(regexp.MustCompile(`stack depth ([\d+]+)`).FindStringSubmatch(log)[1], "+")
	}
	return sizes
}
