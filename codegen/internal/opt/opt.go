// Package opt improves functions in intermediate form. Every pass takes linear time.
package opt

import (
	"fmt"

	"sonde/codegen/internal/ir"
)

// The order matters: propagation decides branches, which leaves blocks unreachable, which
// leaves registers with one assignment for the second round. The verifier refuses
// unreachable code, so no pass that makes any may follow the last "blocks".
var passes = []struct {
	name string
	run  func(*ir.Func)
}{
	{"propagate", propagate},
	{"blocks", simplifyBlocks},
	{"repeated calls", reuseCalls},
	{"propagate", propagate},
	{"dead code", removeDeadCode},
	{"blocks", simplifyBlocks},
	{"strength", reduceStrength},
}

// Run applies every pass, and checks the function before and after each.
func Run(f *ir.Func) error {
	if err := f.Check(); err != nil {
		return fmt.Errorf("after lowering: %w", err)
	}
	for _, pass := range passes {
		pass.run(f)
		if err := f.Check(); err != nil {
			return fmt.Errorf("after the pass %q: %w", pass.name, err)
		}
	}
	return nil
}
