package usertypes

// On the stack, Go lays out a function's parameters and then its results, each like the fields of a struct.
// The debug information of older releases leaves out blank parameters, and has a place that can be
// believed for only some of the others. So they are laid out twice: forward, as early as each can lie, and
// backward from the end of the room that callers keep, as late as each can. Where the two agree, the place is known.

import (
	"cmp"
	"debug/dwarf"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"sonde/lang/probe"
	"sonde/lang/types"
	"sonde/usym/debuginfo"
)

// A stackSlot is a parameter or a result. Its offsets count from the first parameter.
type stackSlot struct {
	probe.Arg
	isResult bool
	align    int
	// stated is the offset that the debug information gives, or -1. fixed says that it is given for the whole function.
	stated           int
	fixed            bool
	earliest, latest int
}

// GoStackSignature is GoSignature for a function that keeps to the stack. Its Result is the first
// number among the results, placed by the stack pointer as it is after the return.
func (b *Binary) GoStackSignature(address uint64, argumentBytes int) (signature probe.Signature, err error) {
	slots, err := b.placedSlots(address, argumentBytes)
	for _, s := range slots {
		switch {
		case s.isResult && signature.Result == nil && s.Type.Size > 0:
			s.Type, signature.Result = types.Integer(firstNumber(s.Type), false), &s.Arg
		case !s.isResult && isNamed(s.Name):
			signature.Args = append(signature.Args, s.Arg)
		}
	}
	return signature, err
}

// GoStackResults is GoResults for such a function.
func (b *Binary) GoStackResults(address uint64, argumentBytes int) (results probe.Signature, err error) {
	slots, err := b.placedSlots(address, argumentBytes)
	for _, s := range slots {
		if s.Name = resultName(s.Name); s.isResult {
			results.Args = append(results.Args, s.Arg)
		}
	}
	return results, err
}

func (b *Binary) placedSlots(address uint64, argumentBytes int) ([]stackSlot, error) {
	function, err := b.function(address)
	if err != nil {
		return nil, err
	}
	slots := b.stackSlots(function)
	if strings.HasPrefix(function.Unit().Text(dwarf.AttrProducer), "Go cmd/compile go1.11") {
		// It lists them by name, so none says anything of another.
		for i, s := range slots {
			if bound(slots[i:i+1], argumentBytes); s.isResult && len(goResults(function)) > 1 {
				slots[i].latest = -1
			}
		}
	} else {
		bound(slots, argumentBytes)
	}
	for i := range slots {
		// Only a result with a name can be missing, so one without is where it would be at the latest.
		s := &slots[i]
		if i > 0 && strings.HasPrefix(slots[i-1].Name, "~r") && slots[i-1].Err == nil && s.latest >= 0 { // The room ends with padding.
			s.latest = min(s.latest, roundUp(slots[i-1].latest+slots[i-1].Type.Size, s.align))
		}
		if s.earliest != s.latest && (!s.isResult || !strings.HasPrefix(s.Name, "~r") || s.earliest > s.latest) {
			s.Err = fmt.Errorf("the debug information of %s does not show where %s is", function.Name(), s.Name)
		}
		if s.Location = b.fromStackPointer(int64(b.abi.Calls.Go.FirstOnStack + s.latest)); s.isResult {
			s.Offset -= int64(b.abi.Frames.Pushed())
		}
	}
	return slots, nil
}

func (b *Binary) stackSlots(function *debuginfo.Entry) (slots []stackSlot) {
	entry, _ := function.Code()
	for _, p := range append(parameters(function), goResults(function)...) {
		s := stackSlot{Arg: probe.Arg{Name: p.Name(), Type: b.convert(p.Type(), 0)}, isResult: isGoResult(p), align: b.shapeOf(p).align}
		s.stated, s.fixed = b.statedOffset(p, entry, s.Type)
		slots = append(slots, s)
	}
	if !slices.ContainsFunc(slots, func(s stackSlot) bool { return !s.fixed }) { // Go 1.10 lists them by name, but with their places.
		slices.SortStableFunc(slots, func(a, b stackSlot) int { return cmp.Compare(a.stated, b.stated) })
	}
	if first := slices.IndexFunc(slots, func(s stackSlot) bool { return s.isResult }); first >= 0 {
		slots[first].align = word
	}
	return slots
}

// firstNumber returns the size of the number that a value starts with.
func firstNumber(t *types.Type) int {
	for range maxShapeSteps {
		switch first := slices.IndexFunc(t.Fields(), func(f types.Field) bool { return f.Type.Size > 0 }); {
		case t.Kind == types.Array:
			t = t.Elem
		case first >= 0:
			t = t.Fields()[first].Type
		default:
			return 1 << bits.TrailingZeros(uint(t.Size|word))
		}
	}
	return 1
}

// statedOffset takes a list of locations at its word only for a single number. For
// a string or a struct, Go 1.11 to 1.16 give the place of some field as that of the whole.
func (b *Binary) statedOffset(p *debuginfo.Entry, entry uint64, t *types.Type) (offset int, fixed bool) {
	location := p.LocationAt(debuginfo.Point{Address: max(entry, p.FirstListed()), View: debuginfo.LastView}, t.Size)
	if len(location.Pieces) != 1 || !location.Pieces[0].InMemory || location.Listed && !t.IsScalar() {
		return -1, false
	}
	base, distance := location.Pieces[0].Term.Split()
	distance -= int64(b.abi.Calls.Go.FirstOnStack) - int64(b.abi.Frames.Pushed()) // The first need not be at the CFA.
	if base.Op != debuginfo.FrameBase && base.Op != debuginfo.CallFrame || distance < 0 {
		return -1, false
	}
	return int(distance), !location.Listed
}

// bound gives each slot its earliest and latest offsets.
func bound(slots []stackSlot, argumentBytes int) {
	end := 0
	for i := range slots {
		s := &slots[i]
		s.earliest = max(roundUp(end, s.align), s.stated)
		end = s.earliest + s.Type.Size
	}
	start := roundUp(argumentBytes, word)
	for i := range slices.Backward(slots) {
		s := &slots[i]
		if s.latest = (start - s.Type.Size) &^ (s.align - 1); s.stated >= 0 {
			s.latest = min(s.latest, s.stated)
		}
		start = s.latest
	}
}
