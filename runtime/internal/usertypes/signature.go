package usertypes

import (
	"debug/dwarf"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"sonde/lang/probe"
	"sonde/lang/types"
	"sonde/usym/cfi"
	"sonde/usym/debuginfo"
)

// maxScatteredBytes bounds a value that is put together from pieces.
const maxScatteredBytes = 256

// Why an argument, or a part of it, cannot be read.
var (
	errInVectors   = errors.New("it is in a vector register, and the kernel gives a probe none of those")
	errThreadLocal = errors.New("it is thread-local, and in a library, whose place for those only the loader knows")
	errNoPlace     = errors.New("the debug information does not say where it is at that point; the compiler may have optimised it away")
)

// A parameter is one of a function or of an inlined call.
type parameter struct {
	*debuginfo.Entry
	// of is its type, less typedefs and qualifiers.
	of      *debuginfo.Entry
	copying copying
	// size is that of what is passed, which may be an address.
	size, declaredSize  int
	inlined, distrusted bool
	inlinedAt           uint64
	// isLocal is set for any other variable, which is described in the same way.
	isLocal bool
	// indirect is set for a plain value that the convention passes as the address of a copy. A script still sees the value.
	indirect bool
	// laneSize is that of each member, if the convention gives each a vector register of its own.
	laneSize int
	// arrival is its place on entry, once that is known.
	arrival []debuginfo.Piece
}

// asPassed turns the place of a class that is passed by its address into the place of that address.
// A class that is only declared turns out to be one, if it is found through a pointer.
func (p *parameter) asPassed(pieces []debuginfo.Piece) []debuginfo.Piece {
	isWhole := len(pieces) == 1 && pieces[0].InMemory && pieces[0].Size == p.declaredSize
	if isWhole && p.copying == unknownCopying && isComposite(p.of) {
		if base, offset := pieces[0].Term.Split(); offset == 0 && (base.Op == debuginfo.Load || base.Op == debuginfo.Register) {
			p.copying, p.size = byAddress, word
		}
	}
	switch {
	case p.copying != byAddress && p.size == 0:
		return nil
	case p.copying != byAddress:
		return pieces
	case !isWhole:
		return nil
	case pieces[0].Term.Op == debuginfo.Load:
		return []debuginfo.Piece{{Size: word, Term: pieces[0].Term.Operands[0], InMemory: true}}
	}
	return []debuginfo.Piece{{Size: word, Term: pieces[0].Term}}
}

// Entry returns the start of the function that holds an address, or the address itself if none is described.
func (b *Binary) Entry(address uint64) uint64 {
	if function, err := b.function(address); err == nil {
		address, _ = function.Code()
	}
	return address
}

// Signature returns the parameters that are in sight at a probe, and where each is there. At a source
// line they are those of the line's own function, even if that is inlined. rules are the file's.
func (b *Binary) Signature(point Place, rules *cfi.Table) (probe.Signature, error) {
	return b.signature(point, rules, (*frame).findArrivals)
}

// A scene is a place, with what is around it.
type scene struct {
	*frame
	// scope is the function, or the inlined call, whose variables are in sight.
	scope *debuginfo.Entry
	at    debuginfo.Point
}

func (b *Binary) sceneOf(point Place, rules *cfi.Table) (scene, error) {
	function, err := b.function(point.Address)
	if err != nil {
		return scene{}, err
	}
	name := point.Name
	if point.Statement != nil {
		name = "" // It is not that of the function around.
	}
	s := scene{frame: b.frameOf(function, name, rules)}
	if s.scope, s.at = b.scopeOf(point, function); s.scope == nil {
		return s, fmt.Errorf("the debug information of %s does not say which of the functions at %#x has line %d", b.path, point.Address, point.Line)
	}
	return s, nil
}

// callID is probe.Signature's.
func (s scene) callID() probe.Term {
	if cfa, ok := s.callFrame(s.at.Address); ok && s.at.Address != s.start && !s.compiler.isGo {
		term, _ := s.translate(cfa.Plus(-s.pushed()), s.at.Address) // resolve has made sure of it, for any term that needs it.
		return term
	}
	return probe.Term{}
}

func (b *Binary) signature(point Place, rules *cfi.Table, findArrivals func(*frame, []parameter)) (signature probe.Signature, err error) {
	s, err := b.sceneOf(point, rules)
	if err != nil {
		return signature, err
	}
	f, function, scope, at := s.frame, s.function, s.scope, s.at
	signature.CallID = s.callID()
	all := b.describe(scope)
	if scope.Ref() == function.Ref() {
		findArrivals(f, all)
	}
	for _, p := range all {
		place := p.arrival
		// At the entry's address, statements that took no instruction may have run. Only a list can show that.
		if p.inlined || at.Address != f.start || at.View > 0 && p.LocationAt(at, p.declaredSize).Listed {
			place = p.asPassed(f.placeAt(p, at))
		}
		if isNamed(p.Name()) && !slices.ContainsFunc(signature.Args, func(arg probe.Arg) bool { return arg.Name == p.Name() }) {
			signature.Args = append(signature.Args, b.argument(p, place, point.Address))
		}
	}
	return signature, nil
}

// isNamed is false for Go's blank parameters too, which have such names as ~p0.
func isNamed(name string) bool { return name != "" && name != "_" && !strings.HasPrefix(name, "~") }

func (b *Binary) scopeOf(point Place, function *debuginfo.Entry) (*debuginfo.Entry, debuginfo.Point) {
	if point.Statement != nil {
		return point.Statement.Scope.Entry(), point.Statement.Point
	}
	if start, _ := function.Code(); point.Address == start {
		return function, debuginfo.Point{Address: start}
	}
	return function, debuginfo.Point{Address: point.Address, View: debuginfo.LastView}
}

func (b *Binary) describe(scope *debuginfo.Entry) (all []parameter) {
	for _, e := range parameters(scope) {
		size := b.convert(e.Type(), 0).Size
		p := parameter{Entry: e, of: underlying(e.Type()), copying: b.copying(e.Type(), 0), size: size, declaredSize: size}
		if p.inlined = scope.Tag == dwarf.TagInlinedSubroutine; p.inlined {
			entry, _ := scope.EntryPoint()
			p.inlinedAt = entry.Address
		}
		if p.copying == byAddress {
			p.size = word
		}
		if b.abi.annotate != nil && p.copying == byValue && !inGo(e) {
			b.abi.annotate(b, &p)
		}
		all = append(all, p)
	}
	return all
}

// argument puts a place at an address into the checker's terms.
func (b *Binary) argument(p parameter, place []debuginfo.Piece, address uint64) probe.Arg {
	arg := probe.Arg{Name: p.Name(), Type: b.convert(p.of, 0), Location: probe.Location{Storage: probe.InPieces}, Err: errNoPlace}
	if p.copying == byAddress {
		arg.Type = types.PointerTo(arg.Type, types.User).Linked(types.Copy)
	} else if p.of == nil || isComposite(p.of) && b.definition(p.of).Has(dwarf.AttrDeclaration) && stringLayoutOf(p.of) == nil {
		arg.Type, arg.Err = types.Uint64, errors.New("the debug information only declares its type; Clang describes it with -fstandalone-debug")
		return arg
	}
	if len(place) == 1 && place[0].InMemory && place[0].Offset == 0 && place[0].Size == p.size {
		if term, ok := b.translate(place[0].Term, address); ok {
			arg.Location, arg.Err = probe.Location{Storage: probe.AtAddress, Address: term}, nil
			return arg
		}
	}
	for _, piece := range inWords(place) {
		if term, ok := b.translate(valueOf(piece), address); ok {
			arg.Pieces = append(arg.Pieces, probe.Piece{Offset: piece.Offset, Size: piece.Size, Value: term})
		} else if piece.Term.Op == debuginfo.Register {
			arg.Err = errInVectors
		} else if base, _ := piece.Term.Split(); base.Op == debuginfo.ThreadLocal {
			arg.Err = errThreadLocal
		}
	}
	return arg
}

// inWords cuts pieces into those that one load or one register gives.
func inWords(pieces []debuginfo.Piece) (cut []debuginfo.Piece) {
	for _, piece := range pieces {
		for piece.Size > 0 && piece.Offset < maxScatteredBytes {
			first := piece
			if first.Size = min(piece.Size, word); !piece.InMemory {
				cut = append(cut, first)
				break
			}
			first.Size = 1 << (bits.Len(uint(first.Size)) - 1)
			cut = append(cut, first)
			piece.Offset, piece.Size, piece.Term = piece.Offset+first.Size, piece.Size-first.Size, piece.Term.Plus(int64(first.Size))
		}
	}
	return cut
}

func valueOf(piece debuginfo.Piece) debuginfo.Term {
	if piece.InMemory {
		return piece.Term.Loaded(piece.Size)
	}
	return piece.Term
}

var operators = map[debuginfo.Operator]probe.Operator{
	debuginfo.Constant: probe.Constant, debuginfo.Load: probe.Load, debuginfo.Add: probe.Add, debuginfo.Subtract: probe.Subtract,
	debuginfo.Multiply: probe.Multiply, debuginfo.And: probe.And, debuginfo.Or: probe.Or, debuginfo.Xor: probe.Xor,
	debuginfo.ShiftLeft: probe.ShiftLeft, debuginfo.ShiftRight: probe.ShiftRight, debuginfo.ShiftRightSigned: probe.ShiftRightSigned,
	debuginfo.Divide: probe.Divide, debuginfo.DivideSigned: probe.DivideSigned, debuginfo.Remainder: probe.Remainder,
	debuginfo.LessSigned: probe.LessSigned, debuginfo.Equal: probe.Equal,
}

// translate fails for a term that needs what a probe at the address is not given.
func (b *Binary) translate(t debuginfo.Term, address uint64) (probe.Term, bool) {
	switch {
	case t.Op == debuginfo.Register && uint64(t.N) < uint64(len(b.abi.Calls.Names)):
		return probe.Term{Op: probe.Register, Register: b.abi.Calls.Names[t.N]}, true
	case t.Op == debuginfo.AtEntry && uint64(t.N) < uint64(len(b.abi.Calls.Names)):
		return probe.Term{Op: probe.AtEntry, Register: b.abi.Calls.Names[t.N]}, true
	case t.Op == debuginfo.ThreadLocal:
		start, known := b.file.ThreadLocalsStart()
		return probe.Term{Op: probe.Add, Operands: []probe.Term{{Op: probe.ThreadPointer}, {N: start + t.N}}}, known
	case t.Op == debuginfo.FileAddress && !b.isRelocatable():
		return probe.Term{N: t.N}, t.N != 0
	case t.Op == debuginfo.FileAddress:
		return probe.Term{Op: probe.NearProbe, N: t.N - int64(address)}, t.N != 0 // The linker leaves zero for what it has discarded.
	}
	op, ok := operators[t.Op]
	term := probe.Term{Op: op, N: t.N}
	for _, operand := range t.Operands {
		translated, known := b.translate(operand, address)
		term.Operands, ok = append(term.Operands, translated), ok && known
	}
	return term, ok
}
