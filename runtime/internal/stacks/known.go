package stacks

import (
	"encoding/binary"
	"unique"

	"sonde/bpf/walker"
	"sonde/usym/perfmap"
	"sonde/usym/store"
)

const (
	// canonical marks the identities that user space makes up. No stack of the kernel's is that deep.
	canonical = walker.DepthMask << walker.DepthShift
	// minCollected is the number of identities below which only provisional ones are forgotten.
	minCollected = 1 << 13
	// maxUnattended bounds the identities that arrive while nobody asks which to forget, as when
	// the reader of the output has stalled.
	maxUnattended = 1 << 17
)

// A place is what makes two frames the same.
type place struct {
	store.Frame
	// space and address are zero where they make no difference.
	space, address uint64
	kernel         bool
	// perfMap may name code that has no file.
	perfMap *perfmap.Map
	use     perfmap.Use
	python  unique.Handle[pythonSource]
}

// A site is a place, and the address at which it was first seen.
type site struct {
	place
	firstAddress uint64
}

// A stack is stored once, however many identities stand for it.
type stack struct {
	// content is the frames' indexes in known.sites, of four bytes each.
	content   string
	truncated string
	pid       uint32
	canonical uint64
}

type stackKey struct{ content, truncated string }

type entry struct {
	*stack
	// round is the collection during which the identity was last used or sent.
	round uint32
}

// known holds the stacks that events and maps may refer to.
type known struct {
	identities  map[uint64]entry
	provisional map[uint64]*stack
	stacks      map[stackKey]*stack
	sites       []site
	siteIndex   map[place]uint32
	freeSites   []uint32
	serial      uint64
	round       uint32
	collectAt   int
	// unattended counts the identities since the last call of Candidates, and refused those that were too many.
	unattended, refused uint64
	builder             builder
}

func newKnown() *known {
	return &known{
		identities: map[uint64]entry{}, provisional: map[uint64]*stack{},
		stacks: map[stackKey]*stack{}, siteIndex: map[place]uint32{}, collectAt: minCollected,
	}
}

// admit reports whether there is room for one more identity.
func (k *known) admit(identity uint64) bool {
	if k.unattended++; k.unattended <= maxUnattended {
		return true
	}
	k.refused++
	if !IsProvisional(identity) {
		k.collectAt = 0 // A collection has the kernel send it again.
	}
	return false
}

// A builder gathers the frames of one stack.
type builder struct {
	known       *known
	kind        walker.Kind
	pid         uint32
	addresses   bool
	content     []byte
	truncated   string
	fresh       []place
	time, stamp uint64
	// perfMap is set at the first generated frame, and moment to the event's place in it.
	perfMap *perfmap.Map
	moment  perfmap.Moment
	// lacksPython says that an interpreter had frames that the stack may not have.
	lacksPython bool
	// identified, unless nil, is the header of a stack whose final identity is wanted, and names what makes that up.
	identified *walker.StackHeader
	names      []uint64
}

func (k *known) begin(header *walker.StackHeader) *builder {
	b := &k.builder
	*b = builder{known: k, kind: header.Kind, pid: header.Pid, addresses: header.Addresses != 0, time: header.Time, stamp: header.Stamp, content: b.content[:0], fresh: b.fresh[:0]}
	return b
}

func (b *builder) add(p place, address uint64) {
	if p.File == nil || b.addresses {
		p.address = address
	} else {
		p.space = 0
	}
	k := b.known
	index, seen := k.siteIndex[p]
	if !seen {
		if n := len(k.freeSites) - 1; n >= 0 {
			index, k.freeSites = k.freeSites[n], k.freeSites[:n]
			k.sites[index] = site{p, address}
		} else {
			index, k.sites = uint32(len(k.sites)), append(k.sites, site{p, address})
		}
		k.siteIndex[p] = index
		b.fresh = append(b.fresh, p)
	}
	b.content = binary.NativeEndian.AppendUint32(b.content, index)
}

func (b *builder) depth() int { return len(b.content) / 4 }

// cut reports whether there were more frames than the limit.
func (b *builder) cut(limit int) bool {
	over := b.depth() > limit
	b.content = b.content[:4*min(b.depth(), limit)]
	return over
}

// end stores the stack under an identity, and returns the places that no stack had before.
func (k *known) end(identity uint64, b *builder) []place {
	st := k.stacks[stackKey{string(b.content), b.truncated}]
	if st == nil {
		k.serial++
		st = &stack{content: string(b.content), truncated: b.truncated, pid: b.pid, canonical: canonical | k.serial}
		k.stacks[stackKey{st.content, st.truncated}] = st
	}
	if identity&walker.Provisional != 0 {
		k.provisional[identity] = st
	} else {
		k.identities[identity] = entry{st, k.round}
	}
	return b.fresh
}

func (k *known) find(identity uint64) *stack {
	if identity&walker.Provisional != 0 {
		return k.provisional[identity]
	}
	return k.identities[identity].stack
}

// touch reports whether an identity is known, and keeps it through the present collection.
func (k *known) touch(identity uint64) bool {
	e, ok := k.identities[identity]
	if ok {
		k.identities[identity] = entry{e.stack, k.round}
	}
	return ok
}

func (st *stack) depth() int { return len(st.content) / 4 }

func (st *stack) siteAt(i int) uint32 {
	return binary.NativeEndian.Uint32([]byte(st.content[4*i : 4*i+4]))
}

// sweep frees the stacks and sites that no identity stands for, and returns the places that end gave for them.
func (k *known) sweep() (freed []place) {
	k.stacks = make(map[stackKey]*stack, len(k.identities))
	used := make([]bool, len(k.sites))
	keep := func(st *stack) {
		k.stacks[stackKey{st.content, st.truncated}] = st
		for i := range st.depth() {
			used[st.siteAt(i)] = true
		}
	}
	for _, e := range k.identities {
		keep(e.stack)
	}
	for _, st := range k.provisional {
		keep(st)
	}
	for p, index := range k.siteIndex {
		if !used[index] {
			delete(k.siteIndex, p)
			k.sites[index], k.freeSites = site{}, append(k.freeSites, index)
			freed = append(freed, p)
		}
	}
	k.collectAt = max(minCollected, 2*(len(k.identities)+len(k.stacks)))
	return freed
}
