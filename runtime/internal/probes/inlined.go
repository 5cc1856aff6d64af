package probes

// The probes of the form inline:NAME, and what a plain one says of the calls that it cannot see.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/usym/debuginfo"
	"sonde/usym/elffile"
)

// maxCountedBytes is how much debug information a plain probe reads to count the calls that it leaves out.
const maxCountedBytes = 2 << 20

// pathOfFunction is the name by which a function is probed, without the arguments of a template.
func pathOfFunction(function *debuginfo.Entry) string {
	if path, isRust := elffile.RustPath(function.Symbol()); isRust {
		return elffile.WithoutGenerics(path)
	}
	if name := function.Name(); strings.Contains(name, ".") { // It is Go's, and has its package.
		return name
	}
	return elffile.WithoutGenerics(function.Path())
}

// instancesOf returns the copies of the functions that a pattern names, by their paths.
func instancesOf(binary *Binary, pattern string, limit uint64) (byPath map[string][]debuginfo.Instance, isAll bool, err error) {
	ending := debuginfo.LastName(pattern)
	ending = ending[strings.LastIndexByte(ending, '*')+1:]
	found, isAll, err := binary.Types().Instances(func(function *debuginfo.Entry) bool {
		return strings.Contains(function.Name(), ending) && (probe.Match(pattern, pathOfFunction(function)) || pattern == function.Symbol() && strings.HasPrefix(pattern, "_"))
	}, limit)
	byPath = map[string][]debuginfo.Instance{}
	for _, instance := range found {
		if binary.IsCode(instance.Address) {
			path := pathOfFunction(instance.Function)
			byPath[path] = append(byPath[path], instance)
		}
	}
	return byPath, isAll, err
}

// expandInlined makes one probe of each function's own copies and its inlined calls.
func (u uprobe) expandInlined(binary *Binary, point probe.AttachPoint) (targets []probe.Target, err error) {
	byPath, _, err := instancesOf(binary, point.Name, debuginfo.NoLimit)
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		first := len(targets)
		for i, instance := range byPath[path] {
			found, err := u.expandInstance(binary, point, path, instance)
			if err != nil {
				return nil, err
			}
			for _, target := range found {
				if target.Breakpoint.Extra = len(targets) > first; instance.IsInlined {
					target.Inlined = i + 1
				}
				targets = append(targets, target)
			}
		}
	}
	return targets, err
}

func (u uprobe) expandInstance(binary *Binary, point probe.AttachPoint, path string, instance debuginfo.Instance) ([]probe.Target, error) {
	if instance.IsInlined {
		return placedAtStatements(binary, point, path, []debuginfo.Statement{instance.Statement})
	}
	if binary.Types().IsPart(instance.Address) { // The call has passed the first part already.
		return nil, nil
	}
	start, end, err := binary.Types().Function(instance.Address)
	if err != nil {
		return nil, err
	}
	return u.expandEnd(binary, point, elffile.Symbol{Name: path, Address: start, Size: end - start})
}

// noteInlined is for a point that names its function in full. If that has no copy of its own, it returns an error that says so.
func (u uprobe) noteInlined(binary *Binary, point probe.AttachPoint, hasOwnCopy bool) error {
	// Another file's debug information would cost every start, and is mostly for a library that is called from outside.
	if hasOwnCopy && binary.Section(".debug_info") == nil || u.binaries.offering || point.Offset != 0 {
		return nil
	}
	limit := uint64(maxCountedBytes)
	if !hasOwnCopy && point.Path != "" && !strings.ContainsAny(point.Path, "*|") && u.Processes == nil {
		limit = debuginfo.NoLimit
	}
	name, _, _ := strings.Cut(point.Name, "(")
	if point.Group != cppGroup {
		name = point.Name
	}
	byPath, isAll, _ := instancesOf(binary, name, limit) // Without debug information there is nothing to say.
	for path, instances := range byPath {
		count := len(slices.DeleteFunc(instances, func(i debuginfo.Instance) bool { return !i.IsInlined }))
		if count == 0 {
			continue
		}
		places := fmt.Sprintf("%d %s", count, map[bool]string{true: "place", false: "places"}[count == 1])
		if !isAll {
			places = "at least " + places
		}
		hint := "probe " + probe.AttachPoint{Kind: probe.Uprobe, Path: cmp.Or(point.Path, binary.Name), Group: probe.Inline, Name: path}.String()
		if u.onReturn {
			hint = "an inlined call has no return; for its entry, " + hint
		}
		if !hasOwnCopy {
			return fmt.Errorf("%w%w", diag.Errorf(point.Span, "%s has no code of its own: the compiler inlined it in %s", point.Name, places).Hintf("%s", hint), missingError(""))
		}
		u.warnOnce("inlined "+binary.Name+":"+path, diag.Warnf(point.Span, "The compiler inlined %s in %s, which this probe leaves out", point.Name, places).Hintf("%s", hint))
	}
	return nil
}
