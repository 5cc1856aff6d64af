package loader

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

// A Refusal is the verifier's rejection of a program.
type Refusal struct {
	// Source is that of the last generated instruction that the verifier looked at, or nil.
	Source fmt.Stringer
	// Cause holds the verifier's whole log.
	Cause *ebpf.VerifierError
}

func (r *Refusal) Error() string { return r.Cause.Error() }

func (r *Refusal) Unwrap() error { return r.Cause }

// asRefusal returns nil unless err comes from the verifier. The first generated
// instructions of the program are the script's, and the rest the library's.
func asRefusal(err error, program asm.Instructions, generated int) *Refusal {
	var cause *ebpf.VerifierError
	if !errors.As(err, &cause) || len(cause.Log) == 0 {
		return nil
	}
	sources := map[asm.RawInstructionOffset]fmt.Stringer{}
	var source fmt.Stringer
	own := program[:generated]
	for script := own.Iterate(); script.Next(); {
		if script.Ins.Source() != nil {
			source = script.Ins.Source()
		}
		sources[script.Offset] = source
	}
	refusal := &Refusal{Cause: cause}
	for _, line := range cause.Log {
		// The log shows an instruction as "12: (85) call ...".
		number, _, _ := strings.Cut(line, ": (")
		if offset, err := strconv.Atoi(number); err == nil && sources[asm.RawInstructionOffset(offset)] != nil {
			refusal.Source = sources[asm.RawInstructionOffset(offset)]
		}
	}
	return refusal
}
