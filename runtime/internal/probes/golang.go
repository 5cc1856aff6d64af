package probes

import (
	"fmt"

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

func (b *Binary) goSignature(target probe.Target) (onEntry probe.Signature, err error) {
	entry := b.Types().Entry(target.Address)
	switch target.Convention {
	case probe.GoStack:
		onEntry, err = b.Types().GoStackSignature(entry, b.Go().ArgumentBytes(entry))
	case probe.GoRegisters:
		onEntry, err = b.Types().GoSignature(entry, b.Go().ArgumentBytes(entry))
	default:
		err = fmt.Errorf("%s is Go code whose table of functions cannot be read, so the places of its arguments are not known", target)
	}
	if err != nil || entry == target.Address {
		return onEntry, err
	}
	return b.Types().GoSignatureWithin(target.AttachPoint, b.Rules(), onEntry)
}
