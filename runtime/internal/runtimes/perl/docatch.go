package perl

// An eval under a callback that cannot catch exceptions calls S_docatch. That starts another native
// loop, which runs the rest of the callback. It has no symbol in a stripped file.

import (
	"sonde/runtime/internal/runtimes"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
)

// findDocatch takes the addresses of the exported variables.
func findDocatch(file *elffile.File, variables map[string]uint64) (found []runtimes.Range) {
	table := cfi.New(file, nil, nil)
	enter := findHandler(file, variables, "entertry")
	_, code := runtimes.FunctionAt(file, table, enter)
	for _, callee := range callees(code, enter) {
		if extent, code := runtimes.FunctionAt(file, table, callee); catchesAroundCall(code) {
			found = append(found, extent)
		}
	}
	return found
}

// findHandler returns the address of an op's function, or 0. They are exported only before 5.38.
func findHandler(file *elffile.File, variables map[string]uint64, op string) uint64 {
	if exported, _ := file.Exported("Perl_pp_" + op); exported["Perl_pp_"+op] != 0 {
		return exported["Perl_pp_"+op]
	}
	const leastOps = 400
	handlers := file.Pointers(variables["PL_ppaddr"], leastOps)
	for i, name := range file.Pointers(variables["PL_op_name"], len(handlers)) {
		if text, _ := file.ReadAddress(name, uint64(len(op))+1); string(text) == op+"\x00" {
			return handlers[i]
		}
	}
	return 0
}
