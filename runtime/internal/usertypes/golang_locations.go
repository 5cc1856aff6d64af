package usertypes

// Go's convention is exact, and its locations are not: on entry, Go 1.17 names the wrong place for
// one register in seven, and 1.18 to 1.20 for one in fifty. So each is used only to check the other.

import (
	"slices"

	"sonde/lang/probe"
	"sonde/usym/arch"
	"sonde/usym/cfi"
	"sonde/usym/debuginfo"
)

// GoSignatureWithin is Signature for a place inside a Go function, whose parameters came as onEntry says.
// A parameter whose location is wrong on entry is not believed later.
func (b *Binary) GoSignatureWithin(point Place, rules *cfi.Table, onEntry probe.Signature) (probe.Signature, error) {
	return b.signature(point, rules, func(f *frame, parameters []parameter) {
		for i := range parameters {
			p := &parameters[i]
			if at := slices.IndexFunc(onEntry.Args, func(arg probe.Arg) bool { return arg.Name == p.Name() }); at >= 0 {
				p.arrival = b.arrivalOf(onEntry.Args[at])
			}
			stated := p.LocationAt(debuginfo.Point{Address: f.start}, p.size).Pieces
			for i, piece := range stated {
				stated[i].Term, _ = piece.Term.Rewrite(func(t debuginfo.Term) (debuginfo.Term, bool) { return f.resolve(t, f.start, true) })
			}
			p.distrusted = p.arrival == nil || b.contradicts(stated, p.arrival, false)
		}
	})
}

func (b *Binary) arrivalOf(arg probe.Arg) (pieces []debuginfo.Piece) {
	if arg.Storage == probe.InMemory && arg.Err == nil {
		return []debuginfo.Piece{{Size: arg.Type.Size, InMemory: true, Term: register(b.sp()).Plus(arg.Offset)}}
	}
	if arg.Storage == probe.InPieces {
		pieces = []debuginfo.Piece{}
	}
	for _, piece := range arg.Pieces {
		pieces = append(pieces, debuginfo.Piece{Offset: piece.Offset, Size: piece.Size, Term: register(arch.Register(slices.Index(b.abi.Calls.Names, piece.Value.Register)))})
	}
	return pieces
}

// comesLater reports whether a parameter's location names a later one of the registers than it was given. That is no
// fault of the location's: a blank parameter has taken one, and is so small that it hides in the padding of the others.
func (b *Binary) comesLater(function *debuginfo.Entry, arg probe.Arg) bool {
	start, _ := function.Code()
	given := b.arrivalOf(arg)
	place := func(pieces []debuginfo.Piece, offset int) int {
		origin := b.originOf(pieces, offset)
		if !origin.Known {
			return -1
		}
		return slices.Index(b.abi.Calls.Go.Integers, origin.Register)
	}
	for _, p := range parameters(function) {
		if p.Name() == arg.Name {
			stated := p.LocationAt(debuginfo.Point{Address: start}, arg.Type.Size).Pieces
			return place(given, 0) >= 0 && place(stated, 0) > place(given, 0)
		}
	}
	return false
}
