package probes

import (
	"sonde/lang/probe"
	"sonde/usym/code"
)

var goConventions = [...]probe.Convention{
	code.UnknownConvention: probe.GoUnknown, code.OnStack: probe.GoStack, code.InRegisters: probe.GoRegisters,
}

// convention returns that of the function at an address.
func (b *Binary) convention(address uint64) probe.Convention {
	if !b.Go().Holds(address) {
		return probe.C
	}
	return goConventions[b.Go().Convention(address)]
}
