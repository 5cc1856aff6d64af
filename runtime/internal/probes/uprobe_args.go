package probes

import "sonde/lang/probe"

func (uprobe) signature(target probe.Target) (probe.Signature, error) {
	binary := BinaryOf(target)
	if target.Convention != probe.C && binary.Types().IsEntry(target.Address) {
		return binary.Types().GoSignature(target.Address, target.Convention, binary.Go().ArgumentBytes(target.Address))
	}
	return binary.Types().Signature(target.AttachPoint, binary.Rules())
}

func (u uprobe) declarations(target probe.Target) ([]string, error) {
	if u.onReturn {
		return nil, nil
	}
	return BinaryOf(target).Types().Declarations(target.AttachPoint), nil
}
