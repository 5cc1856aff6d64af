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
	if target.Inlined != 0 { // Those are of the function around it.
		onEntry, err = probe.Signature{}, nil
	}
	if err != nil || entry == target.Address && target.Inlined == 0 {
		return onEntry, err
	}
	return b.Types().GoSignatureWithin(placeInSource(target), b.Rules(), onEntry)
}

// Results returns those of a uretprobe's Go function.
func (s *Set) Results(target probe.Target) (probe.Signature, error) {
	b := BinaryOf(target)
	switch target.Convention {
	case probe.GoStack:
		return b.Types().GoStackResults(target.Address, b.Go().ArgumentBytes(target.Address))
	case probe.GoRegisters:
		return b.Types().GoResults(target.Address, b.Go().ArgumentBytes(target.Address))
	case probe.C:
		return probe.Signature{}, fmt.Errorf("%s is not a Go function, so it has no results: use retval", target)
	}
	return probe.Signature{}, fmt.Errorf("%s is Go code whose table of functions cannot be read, so the places of its results are not known", target)
}
