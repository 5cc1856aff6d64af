package stacks

import (
	"encoding/binary"
	"maps"
	"slices"
	"unique"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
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
	// function is all that there is of a runtime's frame.
	function unique.Handle[runtimes.Function]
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
	// finals has the final identities of some provisional ones.
	finals     map[uint64]uint64
	stacks     map[stackKey]*stack
	sites      []site
	siteIndex  map[place]uint32
	freeSites  []uint32
	serial     uint64
	round      uint32
	collectAt  int
	collecting bool
	// unattended counts the identities since the last call of Candidates, and refused those that were too many.
	unattended, refused uint64
	// missed counts the times that an identity was asked for and had not arrived.
	missed uint64
	draft  draft
}

func newKnown() *known {
	return &known{
		identities: map[uint64]entry{}, provisional: map[uint64]*stack{}, finals: map[uint64]uint64{},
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

// A draft gathers the frames of one stack.
type draft struct {
	known     *known
	pid       uint32
	addresses bool
	content   []byte
	truncated string
	// fresh are the places that no stack had before.
	fresh []place
}

func (k *known) begin(header *walker.StackHeader) *draft {
	d := &k.draft
	*d = draft{known: k, pid: header.Pid, addresses: header.Addresses != 0, content: d.content[:0], fresh: d.fresh[:0]}
	return d
}

func (d *draft) add(p place, address uint64) {
	if p.File == nil || d.addresses {
		p.address = address
	} else {
		p.space = 0
	}
	k := d.known
	index, seen := k.siteIndex[p]
	if !seen {
		if n := len(k.freeSites) - 1; n >= 0 {
			index, k.freeSites = k.freeSites[n], k.freeSites[:n]
			k.sites[index] = site{p, address}
		} else {
			index, k.sites = uint32(len(k.sites)), append(k.sites, site{p, address})
		}
		k.siteIndex[p] = index
		d.fresh = append(d.fresh, p)
	}
	d.content = binary.NativeEndian.AppendUint32(d.content, index)
}

func (d *draft) depth() int { return len(d.content) / 4 }

func (d *draft) cut(limit int) { d.content = d.content[:4*min(d.depth(), limit)] }

// end stores the stack under an identity, and returns the places that no stack had before.
func (k *known) end(identity uint64, d *draft) []place {
	st := k.stacks[stackKey{string(d.content), d.truncated}]
	if st == nil {
		k.serial++
		st = &stack{content: string(d.content), truncated: d.truncated, pid: d.pid, canonical: canonical | k.serial}
		k.stacks[stackKey{st.content, st.truncated}] = st
	}
	if identity&walker.Provisional != 0 {
		k.provisional[identity] = st
	} else {
		k.put(identity, st)
	}
	return d.fresh
}

// put keeps a lasting identity through the present collection.
func (k *known) put(identity uint64, st *stack) { k.identities[identity] = entry{st, k.round} }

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
		k.put(identity, e.stack)
	}
	return ok
}

func (st *stack) depth() int { return len(st.content) / 4 }

func (st *stack) siteAt(i int) uint32 {
	return binary.NativeEndian.Uint32([]byte(st.content[4*i : 4*i+4]))
}

// final returns a provisional identity's, and makes that known.
func (k *known) final(provisional uint64) (final uint64, noted bool) {
	if final, noted = k.finals[provisional]; noted && !k.touch(final) {
		k.put(final, k.provisional[provisional])
	}
	return final, noted
}

// takeFinal is final for an identity that no program has seen, and forgets that.
func (k *known) takeFinal(identity uint64) (final uint64, noted bool) {
	if final, noted = k.final(identity); IsProvisional(identity) {
		k.forget([]uint64{identity})
	}
	return final, noted
}

func (k *known) hasDoubled() bool { return len(k.identities)+len(k.stacks) >= k.collectAt }

func (k *known) startCollection() { k.round, k.collecting = k.round+1, true }

// candidates returns the provisional identities, and during a collection all the others.
func (k *known) candidates() []uint64 {
	k.unattended = 0
	candidates := slices.Collect(maps.Keys(k.provisional))
	if k.collecting {
		candidates = slices.AppendSeq(candidates, maps.Keys(k.identities))
	}
	return candidates
}

// forget keeps the lasting identities that have been used during the present collection.
func (k *known) forget(identities []uint64) {
	for _, identity := range identities {
		if IsProvisional(identity) {
			delete(k.provisional, identity)
			delete(k.finals, identity)
		} else if k.identities[identity].round != k.round {
			delete(k.identities, identity)
		}
	}
}

// endCollection frees the stacks and sites that no identity stands for, and returns the places that end gave for them.
func (k *known) endCollection() (freed []place) {
	k.collecting = false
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
