package probes

import "sonde/lang/probe"

func (uprobe) signature(target probe.Target) (probe.Signature, error) {
	binary := BinaryOf(target)
	if target.Convention == probe.C {
		return binary.Types().Signature(target.AttachPoint, binary.Rules())
	}
	entry := binary.Types().Entry(target.Address)
	onEntry, err := binary.Types().GoSignature(entry, target.Convention, binary.Go().ArgumentBytes(entry))
	if err != nil || entry == target.Address {
		return onEntry, err
	}
	return binary.Types().GoSignatureWithin(target.AttachPoint, binary.Rules(), onEntry)
}

func (u uprobe) declarations(target probe.Target) ([]string, error) {
	if u.onReturn {
		return nil, nil
	}
	return BinaryOf(target).Types().Declarations(target.AttachPoint), nil
}
