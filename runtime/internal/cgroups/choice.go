package cgroups

// Which cgroups --container and --pod choose. The filter admits those in the map "chosen".
//
// The program at mkdir decides what it can, so that no event is missed: a cgroup is chosen if its
// parent is, or if its name has a chosen id, which it finds in a trie. Any other is "pending" until
// user space has read its container's name, well before an engine starts the container's program.
// The filter counts the events of a pending cgroup, so that a loss is known exactly.

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/engines"
	"sonde/runtime/internal/scope"
)

const (
	maxChosen, maxPending = 8192, 2048
	// trieKeySize has room for an engine's prefix and a whole id.
	trieKeySize = 96
	// settling is far longer than a filter takes between its two look-ups.
	settling = 100 * time.Millisecond
)

// A Choice is the containers of --container and --pod.
type Choice struct {
	// Missed counts the events of chosen containers that came while they were pending.
	Missed atomic.Uint64

	patterns []*pattern
	log      *diagnostics.Log
	kernel   scope.Resources
	// The values in ids are the lengths of the cgroups' names, with the NUL and without ".scope".
	ids, chosen, pending *ebpf.Map
	unsettled            sync.WaitGroup
	closing              chan struct{}
}

// Choose parses the values of the flags. It returns nil if there are none.
func Choose(containers, pods []string) (*Choice, error) {
	c := &Choice{closing: make(chan struct{})}
	for i, text := range slices.Concat(containers, pods) {
		parse := parseContainer
		if i >= len(containers) {
			parse = parsePod
		}
		p, err := parse(text)
		if err != nil {
			return nil, err
		}
		c.patterns = append(c.patterns, p)
	}
	if c.patterns == nil {
		return nil, nil
	}
	return c, nil
}

// open makes the maps. running lists the containers that run now.
func (c *Choice) open(log *diagnostics.Log, running func() []*engines.Container) error {
	c.log = log
	ids := ebpf.MapSpec{Name: "sonde_ids", Type: ebpf.LPMTrie, KeySize: 4 + trieKeySize, ValueSize: 8, Flags: unix.BPF_F_NO_PREALLOC}
	for _, p := range c.patterns {
		if err := p.settle(running); err != nil {
			return err
		}
		for _, id := range p.idStarts() {
			for _, prefix := range engines.Prefixes {
				key := make([]byte, ids.KeySize)
				binary.NativeEndian.PutUint32(key, uint32(8*copy(key[4:], prefix+id)))
				ids.Contents = append(ids.Contents, ebpf.MapKV{Key: key, Value: uint64(len(prefix) + idDigits + 1)})
			}
		}
	}
	ids.MaxEntries = uint32(len(ids.Contents) + 1)
	var errs [3]error
	c.ids, errs[0] = c.kernel.NewMap(ids)
	c.chosen, errs[1] = c.kernel.NewMap(ebpf.MapSpec{Name: "sonde_chosen", Type: ebpf.Hash, KeySize: 8, ValueSize: 8, MaxEntries: maxChosen})
	// A cgroup whose record was lost is never decided, and so has to give way.
	c.pending, errs[2] = c.kernel.NewMap(ebpf.MapSpec{Name: "sonde_pending", Type: ebpf.LRUHash, KeySize: 8, ValueSize: 8, MaxEntries: maxPending})
	return cmp.Or(errs[:]...)
}

// Maps returns those for scope.Filter.OnlyCgroups.
func (c *Choice) Maps() (chosen, pending *ebpf.Map) { return c.chosen, c.pending }

// atMkdir returns instructions that put the cgroup of the watcher's record in one of those maps.
func (c *Choice) atMkdir() asm.Instructions {
	if c == nil {
		return nil
	}
	const choose, wait, done = "choose", "wait", "done"
	lookUp := func(m *ebpf.Map, at int32) asm.Instructions {
		return append(inRecord(asm.R2, at), asm.LoadMapPtr(asm.R1, m.FD()), asm.FnMapLookupElem.Call())
	}
	insert := func(label string, m *ebpf.Map) asm.Instructions {
		return slices.Concat(asm.Instructions{asm.Mov.Imm(asm.R4, 0).WithSymbol(label), asm.StoreMem(asm.RFP, spareWord, asm.R4, asm.DWord)},
			inRecord(asm.R2, idAt), inRecord(asm.R3, spareWord-onStack),
			asm.Instructions{asm.LoadMapPtr(asm.R1, m.FD()), asm.FnMapUpdateElem.Call()})
	}
	return slices.Concat(
		lookUp(c.chosen, parentAt), asm.Instructions{asm.JNE.Imm(asm.R0, 0, choose)},
		lookUp(c.ids, keyAt), asm.Instructions{
			asm.JEq.Imm(asm.R0, 0, wait),
			asm.LoadMem(asm.R0, asm.R0, 0, asm.DWord),
			asm.Sub.Reg(nameLength, asm.R0),
			asm.JEq.Imm(nameLength, 0, choose),
			asm.JNE.Imm(nameLength, int32(len(".scope")), wait),
		},
		insert(choose, c.chosen), asm.Instructions{asm.JEq.Imm(asm.R0, 0, done)},
		insert(wait, c.pending), asm.Instructions{asm.Mov.Imm(asm.R0, 0).WithSymbol(done)})
}

func (c *Choice) matches(container *engines.Container) (matched bool) {
	for _, p := range c.patterns {
		if p.matches(container) {
			p.matched, matched = true, true
		}
	}
	return matched
}

// decide gives the kernel the verdict on a group.
func (c *Choice) decide(g *group) {
	if !g.chosen {
		c.forget(g.id)
		return
	}
	name := cmp.Or(g.container.Name, g.container.ID)
	if err := c.chosen.Put(g.id, uint64(0)); err != nil {
		c.log.Warnf("Container %s is not traced, since the chosen containers have more than %d cgroups", name, maxChosen)
		return
	}
	var missed uint64
	if c.pending.Lookup(g.id, &missed) != nil {
		return
	}
	c.unsettled.Go(func() {
		select {
		case <-time.After(settling):
		case <-c.closing:
		}
		if c.pending.Lookup(g.id, &missed) == nil && missed > 0 {
			c.Missed.Add(missed)
			c.log.Warnf("Container %s ran before sonde had read its name; choosing it by its id avoids that. Events missed: %d", name, missed)
		}
		_ = c.pending.Delete(g.id) // It may have given way.
	})
}

func (c *Choice) forget(id uint64) {
	_, _ = c.chosen.Delete(id), c.pending.Delete(id) // It is in one at most.
}

func (c *Choice) close() error {
	if c == nil {
		return nil
	}
	close(c.closing)
	c.unsettled.Wait()
	return c.kernel.Close()
}

// Unmatched returns the flags that have chosen no container so far.
func (t *Tree) Unmatched() (flags []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sync()
	for _, p := range t.choice.patterns {
		if !p.matched {
			flags = append(flags, p.flag+" "+p.text)
		}
	}
	return flags
}
