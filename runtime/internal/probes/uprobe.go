package probes

import (
	"cmp"
	"debug/elf"
	"fmt"
	"slices"
	"strings"

	"sonde/bpf/features"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/usym/code"
	"sonde/usym/debuginfo"
	"sonde/usym/elffile"
)

type uprobe struct {
	*Set
	onReturn bool
}

func (u uprobe) expand(point probe.AttachPoint) ([]probe.Target, error) {
	if u.Processes == nil { // A USDT may go in the files of all processes, but functions are too common.
		named := slices.DeleteFunc(strings.Split(point.Path, "|"), func(path string) bool { return path == "*" })
		if len(named) == 0 {
			return nil, missingf("a uprobe in every file needs a process: give -p, -c or --cgroup")
		}
		point.Path = strings.Join(named, "|")
	}
	targets, err := u.expandInFiles(point, u.expandIn)
	for i := range targets {
		makeSafe(&targets[i])
	}
	return targets, err
}

// makeSafe moves a breakpoint off an instruction that the kernel would get wrong or that Go may run twice, or notes that it cannot.
func makeSafe(target *probe.Target) {
	at := siteOf(*target)
	if at.refusal != nil {
		return
	}
	wanted, _ := at.host.Address(at.offset)
	var safe uint64
	if safe, at.refusal = code.Breakpoint(at.host.Rules(), at.host.Go().PastRestart(wanted)); at.refusal == nil {
		at.offset += safe - wanted
		if !target.Breakpoint.LiesElsewhere() {
			target.Breakpoint.Shift += int64(safe - wanted)
		}
	}
	target.Detail = at
}

// expandInFiles joins the targets of each file that the point names. Among several files,
// one that cannot be probed is an error only if no other has a target.
func (s *Set) expandInFiles(point probe.AttachPoint, expand func(*Binary, probe.AttachPoint) ([]probe.Target, error)) ([]probe.Target, error) {
	if !s.Features.Has(features.Uprobes) {
		return nil, unsupported(point.Kind, "CONFIG_UPROBE_EVENTS", "profile or a system call's tracepoint")
	}
	files, err := s.binaries.find(point.Path)
	var targets []probe.Target
	for _, binary := range files {
		found, refusal := expand(binary, point)
		targets, err = append(targets, found...), cmp.Or(err, refusal)
	}
	if len(targets) > 0 {
		return targets, nil
	}
	return nil, err
}

// placed returns the target at an address of a file.
func placed(binary *Binary, point probe.AttachPoint, name string, address uint64) (probe.Target, error) {
	offset, ok := binary.Offset(address)
	if !ok || !binary.IsCode(address) {
		return probe.Target{}, fmt.Errorf("address %#x is not in the code of %s", address, binary.Name)
	}
	detail := site{fromWildcard: point.HasWildcard(), binary: binary, host: binary, offset: offset}
	point.Path, point.Name, point.Address = binary.Name, name, address
	return probe.Target{AttachPoint: point, Convention: binary.convention(address), Detail: detail}, nil
}

func (u uprobe) expandIn(binary *Binary, point probe.AttachPoint) ([]probe.Target, error) {
	if point.Name == "" {
		return u.expandPlace(binary, point)
	}
	if point.Group == probe.Inline {
		return u.expandInlined(binary, point)
	}
	symbols, err := functionsIn(binary, point)
	if err != nil {
		return nil, err
	}
	// The star in the name of a Go method, as in main.(*T).Get, is meant as it stands.
	if i := slices.IndexFunc(symbols, func(s elffile.Symbol) bool { return s.Name == point.Name }); i >= 0 && strings.Contains(point.Name, "*") {
		return u.expandFunction(binary, point, symbols[i])
	}
	var targets []probe.Target
	for _, symbol := range symbols {
		found, err := u.expandFunction(binary, point, symbol)
		if err != nil && !strings.Contains(point.Name, "*") {
			return nil, err
		}
		targets = append(targets, found...)
	}
	if !strings.Contains(point.Name, "*") && !point.Alternative {
		u.warnOfCopies(binary, point)
		if err := u.noteInlined(binary, point, len(targets) > 0); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// inVDSO has the IFUNCs of glibc that pick their own code only where there is no vDSO.
var inVDSO = []string{"time", "gettimeofday"}

func (u uprobe) expandFunction(binary *Binary, point probe.AttachPoint, symbol elffile.Symbol) ([]probe.Target, error) {
	if symbol.Type == elf.STT_GNU_IFUNC {
		// The symbol is a resolver, which runs once. Calls go to what it picks for this processor.
		addresses := code.Implementations(binary.File, symbol)
		if len(addresses) == 0 || point.Offset != 0 {
			return nil, fmt.Errorf("%s is an IFUNC, which only picks another function: probe that one", symbol.Name)
		}
		if !point.HasWildcard() && slices.Contains(inVDSO, strings.TrimLeft(symbol.Name, "_")) {
			u.warnOnce(symbol.Name, diag.Warnf(point.Span, "Calls of %s go straight to the kernel's vDSO, which cannot be probed", symbol.Name))
		}
		return u.expandImplementations(binary, point, symbol.Name, addresses)
	}
	if point.Offset == 0 {
		return u.expandEnd(binary, point, symbol)
	}
	if err := u.checkOffset(binary, symbol, point.Offset); err != nil {
		return nil, err
	}
	target, err := placed(binary, point, symbol.Name, symbol.Address+point.Offset)
	if err != nil {
		return nil, err
	}
	return []probe.Target{target}, nil
}

// expandImplementations makes one probe of the functions that an IFUNC picks among.
func (u uprobe) expandImplementations(binary *Binary, point probe.AttachPoint, name string, addresses []uint64) (targets []probe.Target, err error) {
	for _, address := range addresses {
		found, err := u.expandEnd(binary, point, elffile.Symbol{Name: name, Address: address})
		if err != nil {
			return nil, err
		}
		found[0].Breakpoint.Extra = targets != nil
		targets = append(targets, found...)
	}
	return targets, nil
}

// checkOffset guards the traced program: a breakpoint inside an instruction would change it.
func (u uprobe) checkOffset(binary *Binary, function elffile.Symbol, offset uint64) error {
	if offset >= function.Size {
		return fmt.Errorf("offset %d is outside %s, which has %d bytes", offset, function.Name, function.Size)
	}
	if err := code.CheckBoundary(binary.File, function.Address, offset); err != nil && !u.Unsafe {
		return fmt.Errorf("%s+%d: %w; --unsafe probes it all the same", function.Name, offset, err)
	}
	return nil
}

// expandPlace finds a source line or an address.
func (u uprobe) expandPlace(binary *Binary, point probe.AttachPoint) ([]probe.Target, error) {
	if point.Source != "" {
		statements, err := binary.Types().Statements(point.Source, point.Line, point.Column)
		if err != nil {
			return nil, err
		}
		return placedAtStatements(binary, point, "", statements)
	}
	target, err := placed(binary, point, "", point.Address)
	targets := []probe.Target{target}
	if err != nil {
		return nil, err
	}
	symbol, err := functionAt(binary, point.Address)
	if u.Unsafe && (err != nil || symbol.Address != point.Address) {
		if !u.onReturn {
			return targets, nil
		}
		symbol, err = elffile.Symbol{Address: point.Address}, nil
	}
	switch {
	case err != nil:
		return nil, err
	case u.onReturn && point.Address != symbol.Address:
		return nil, fmt.Errorf("address %#x is not the start of %s, where a uretprobe must go", point.Address, symbol.Name)
	case u.onReturn:
		return u.expandEnd(binary, point, symbol)
	case point.Address == symbol.Address:
		f := function{binary, symbol}
		return f.targets(targets[0], u.entryOf(f)), nil
	}
	if err := u.checkOffset(binary, symbol, point.Address-symbol.Address); err != nil {
		return nil, err
	}
	return targets, nil
}

// placedAtStatements makes one probe of them.
func placedAtStatements(binary *Binary, point probe.AttachPoint, name string, statements []debuginfo.Statement) ([]probe.Target, error) {
	targets := make([]probe.Target, len(statements))
	for i, statement := range statements {
		var err error
		if targets[i], err = placed(binary, point, name, statement.Address); err != nil {
			return nil, err
		}
		detail := siteOf(targets[i])
		detail.statement = &statement
		targets[i].Detail, targets[i].Breakpoint.Extra = detail, i > 0
	}
	return targets, nil
}
