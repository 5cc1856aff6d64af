package probes

import "sonde/lang/probe"

func (uprobe) signature(target probe.Target) (probe.Signature, error) {
	binary := BinaryOf(target)
	if target.Convention == probe.C {
		return binary.Types().Signature(target.AttachPoint, binary.Rules())
	}
	return binary.goSignature(target)
}

func (u uprobe) declarations(target probe.Target) ([]string, error) {
	if u.onReturn {
		return nil, nil
	}
	return BinaryOf(target).Types().Declarations(target.AttachPoint), nil
}
