package unwind

// Inference works out rules for code that has none, ahead of any stack that could bear them out. It
// runs the code as runFromEntry does, and gives each instruction the prologue on the way to it.
//
// Where a function starts, whether a call returns and where a switch leads are all guesses. So
// code is taken in fragments, each of which ends at its calls, and one is kept only on evidence:
//
//   - it, or a fragment that follows it, returns with rsp as it was on entry, or joins code that has the same rule;
//   - or else it starts a function, or follows a call of one that returns, and all its calls are
//     aligned as the ABI demands. They cannot be in a block that was taken for a function;
//   - or else it starts where code that was kept calls.
//
// One that returns or joins with any other rsp is dropped. What is left over stays for snapshots.

import (
	"math"
	"slices"
	"sort"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch"
	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
)

const (
	// These bound the cost of one file.
	maxInferredBytes, maxFragmentDepth = 2 << 20, 512
	// maxCloneInstructions is how far from a system call a new thread's start is sought.
	maxCloneInstructions = 8
	// decodesPerByte allows for fragments that are dropped, and read again.
	decodesPerByte = 2
)

type inference struct {
	table  *cfi.Table
	rows   []cfi.Row
	walker *x86Walker
	bytes  uint64
	regions
	budget int
	// fragments counts them, and root is the first of those that may yet be dropped together.
	fragments, root int32
	// proven has the fragments that are known to lead to a return.
	proven map[int32]bool
	// dropped has the starts of fragments that followed a call in vain, with their rules.
	dropped map[cfi.Row]bool
	// taken has the instructions of the present root's fragments, and called the targets of their calls.
	taken, called []uint64
	// doubtful are calls after which a fragment was dropped, and switches are jumps through a pointer.
	doubtful []call
	switches []path
}

// A call is a path that has come back from one. Its target is zero if that is held in a register.
type call struct {
	path
	target uint64
}

func (w *x86Walker) infer(table *cfi.Table, rows []cfi.Row) []cfi.Row {
	n := inference{rows: rows, table: table, walker: w}
	for _, segment := range table.Code() {
		for i, row := range rows {
			end := min(segment.Off+segment.Filesz, math.MaxUint32)
			if i+1 < len(rows) {
				end = min(end, uint64(rows[i+1].Offset))
			}
			if kind := row.Rule.Kind(); kind == cfi.Ask || kind == cfi.FramePointer {
				n.addGaps(max(uint64(row.Offset), segment.Off), end)
			}
		}
	}
	return n.run()
}

// addGaps takes one row's code, but for padding and for rules that only lack a compact form.
func (n *inference) addGaps(from, to uint64) {
	const stride = 16
	if from >= to || n.bytes+to-from > maxInferredBytes {
		return
	}
	code, _ := n.table.File().Read(from, to-from)
	for at := 0; at < len(code); {
		if inst, ok := x86.Decode(code[at:]); ok && isPadding(&inst, code[at:]) {
			at += inst.Len
		} else if rule := n.table.Rule(from + uint64(at)); rule.HasRules() {
			at += stride
		} else {
			end := len(code)
			if rule.End > from+uint64(at) {
				end = int(min(rule.End, to) - from)
			}
			n.add(from+uint64(at), code[at:end])
			at = end
		}
	}
}

// isPadding tells that from endbr64, which also does nothing.
func isPadding(inst *x86asm.Inst, code []byte) bool { return x86.IsPadding(inst) && code[0] != 0xf3 }

// Word and Locate make the file a Process, whose stack has only the return address.
func (n *inference) Word(address uint64) (uint64, bool) {
	return entryValue(x86.RIP), address == entryValue(x86.RSP)
}

func (n *inference) Locate(offset uint64) Code {
	return Code{Mapped: true, Table: n.table, Offset: offset}
}

func (n *inference) add(start uint64, code []byte) {
	n.regions = append(n.regions, &region{start, code, make([]cfi.Compact, len(code)), make([]int32, len(code))})
	n.bytes, n.budget = n.bytes+uint64(len(code)), n.budget+decodesPerByte*len(code)
}

func (n *inference) run() []cfi.Row {
	n.proven, n.dropped = map[int32]bool{}, map[cfi.Row]bool{}
	for _, r := range n.regions {
		for at := 0; at < len(r.code) && n.budget > 0; {
			if r.owners[at] != 0 {
				at++
			} else if inst, ok := x86.Decode(r.code[at:]); !ok || r.code[at] == 0 {
				at++
			} else if isPadding(&inst, r.code[at:]) {
				at += inst.Len
			} else if !n.guess(r.start + uint64(at)) {
				at = r.endOfBlock(at)
			}
		}
	}
	return n.layOver(n.rows)
}

// endOfBlock returns the next place that no instruction leads on to, so that no guess starts within a prologue.
func (r *region) endOfBlock(from int) int {
	for at, inst := range x86.All(r.code[from:], uint64(from)) {
		if from = int(at) + inst.Len; from == len(r.code) || r.owners[from] != 0 || inst.Op == x86asm.RET || inst.Op == x86asm.JMP {
			return from
		}
	}
	return from + 1
}

// guess takes an address for a function's entry, or else for a case of the switch before it.
func (n *inference) guess(address uint64) (kept bool) {
	if kept = n.try(n.entryAt(address), fragment{likely: true}); !kept {
		var nearest path
		for i := range n.switches[max(0, len(n.switches)-maxFragmentDepth):] {
			if p := &n.switches[len(n.switches)-1-i]; p.Values[x86.RIP] <= address && p.Values[x86.RIP] > nearest.Values[x86.RIP] {
				nearest = *p
			}
		}
		if nearest.symbolic {
			nearest.Values[x86.RIP] = address
			kept = n.try(nearest, fragment{})
		}
	}
	for len(n.called)+len(n.doubtful) > 0 {
		if len(n.called) > 0 {
			target := n.called[0]
			n.called = n.called[1:]
			n.try(n.entryAt(target), fragment{certain: true})
			continue
		}
		c := n.doubtful[0]
		n.doubtful = n.doubtful[1:]
		if r, at := n.locate(c.target); c.target == 0 || r != nil && n.proven[r.owners[at]] {
			n.try(c.path, fragment{likely: true, depth: 1})
		}
	}
	return kept
}

func (n *inference) entryAt(address uint64) path {
	p := path{process: n, symbolic: true}
	for register := range arch.Register(x86.NumRegisters) {
		p.Set(register, entryValue(register))
	}
	p.Values[x86.RIP] = address
	return p
}

// try takes a root: a fragment that follows from no other.
func (n *inference) try(p path, root fragment) (kept bool) {
	n.root, n.taken, root.pending = n.fragments+1, n.taken[:0], []path{p}
	return n.take(&root)
}

// A fragment is the code that can be reached from one place without coming back from a call.
type fragment struct {
	number  int32
	depth   int
	pending []path
	calls   []call
	// reaches is the earliest fragment that it agrees with, or 0 for a return or for code that has rules.
	reaches int32
	// certain and likely are about its start.
	certain, likely, refuted bool
}

// take keeps or drops a fragment, with all that follow from it.
func (n *inference) take(s *fragment) (kept bool) {
	n.fragments++
	s.number, s.reaches = n.fragments, n.fragments
	taken, called, doubtful, switches := len(n.taken), len(n.called), len(n.doubtful), len(n.switches)
	for len(s.pending) > 0 && !s.refuted {
		p := s.pending[len(s.pending)-1]
		s.pending = s.pending[:len(s.pending)-1]
		for n.step(s, &p) {
		}
	}
	aligned := len(s.calls) > 0 || s.depth > 0
	for _, c := range s.calls {
		aligned = aligned && c.has(x86.RSP) && c.Values[x86.RSP]%x86.StackAlignment == 0
		start := cfi.Row{Offset: uint32(c.Values[x86.RIP]), Rule: prologueOf(&c.path).compact()}
		if next := (fragment{depth: s.depth + 1, pending: []path{c.path}}); !s.refuted && s.depth < maxFragmentDepth && !n.dropped[start] && n.take(&next) {
			s.reaches = min(s.reaches, next.reaches)
		} else if n.dropped[start] = true; !next.refuted {
			n.doubtful = append(n.doubtful, c)
		}
	}
	proven := s.reaches < n.root
	if proven { // What else it calls may well not return.
		n.doubtful = n.doubtful[:doubtful]
	}
	if !s.refuted && (s.certain || s.reaches < s.number || s.likely && aligned) {
		n.proven[s.number] = proven
		return true
	}
	for _, address := range n.taken[taken:] {
		r, at := n.locate(address)
		for r.owners[at], at = 0, at+1; at < len(r.code) && r.owners[at] < 0; at++ {
			r.owners[at] = 0
		}
	}
	n.taken, n.called, n.doubtful, n.switches = n.taken[:taken], n.called[:called], n.doubtful[:doubtful], n.switches[:switches]
	return false
}

// step takes one instruction, and reports whether the path goes on.
func (n *inference) step(s *fragment, p *path) bool {
	pc, rule := p.Values[x86.RIP], prologueOf(p).compact()
	r, at := n.locate(pc)
	popped := p.has(x86.RSP) && p.Values[x86.RSP] > entryValue(x86.RSP)
	if popped {
		rule = poppedRule(p)
	}
	if n.budget--; n.budget < 0 || popped && rule.Kind() == cfi.Ask {
		s.refuted = true
		return false
	}
	if r == nil || r.owners[at] != 0 {
		n.join(s, pc, rule)
		return false
	}
	inst, ok := x86.Decode(r.code[at:])
	if !ok || !n.own(s, pc, &inst, rule) {
		return false
	}
	p.Values[x86.RIP] += uint64(inst.Len)

	switch target, direct := x86.Target(&inst, pc); {
	case inst.Op == x86asm.HLT || inst.Op == x86asm.UD2 || inst.Op == x86asm.INT:
		return false
	case inst.Op == x86asm.RET:
		s.meet(rule, onEntry, 0)
		return false
	case inst.Op == x86asm.CALL && (popped || p.Values[x86.RSP] == entryValue(x86.RSP)):
		// If it does not return, the next function would seem to bear this one out.
		s.refuted = s.refuted || !s.certain
		return false
	case inst.Op == x86asm.CALL:
		if memory, _ := inst.Args[0].(x86asm.Mem); direct {
			n.called = append(n.called, target)
		} else if target = 0; memory.Base == x86asm.RIP {
			target = math.MaxUint64 // in another file
		}
		p.Known &^= lostToCall
		s.calls = append(s.calls, call{*p, target})
		return false
	case inst.Op == x86asm.JMP && !direct:
		if p.Values[x86.RSP] != entryValue(x86.RSP) {
			n.switches = append(n.switches, *p)
		}
		return false
	case inst.Op == x86asm.SYSCALL:
		if p.execute(&inst); n.startsThread(r, p) {
			return n.takeClone(s, r, p, rule)
		}
	case direct:
		if inst.Op != x86asm.JMP {
			s.pending = append(s.pending, *p)
		}
		if p.Values[x86.RIP] = target; rule == onEntry && p.Values[x86.RSP] == entryValue(x86.RSP) {
			p.stores.count = 0 // After a tail call, what was saved is stale.
		}
	default:
		p.execute(&inst)
	}
	return true
}

// poppedRule is for a path that has taken the return address off the stack, as vfork does.
func poppedRule(p *path) cfi.Compact {
	holder := arch.Register(slices.Index(p.Values[:x86.NumRegisters], entryValue(x86.RIP)))
	if p.Values[x86.RSP] != entryValue(x86.RSP)+x86.WordSize || holder >= x86.RIP || !p.has(holder) {
		return cfi.Compact(cfi.Ask)
	}
	return cfi.PackPoppedX86(holder, 0)
}

// startsThread reports whether the system call before a path is a clone onto a new stack.
func (n *inference) startsThread(r *region, p *path) bool {
	w := n.walker
	w.process, w.registers, w.exact, w.code.budget = n, p.Registers, true, maxCloneInstructions
	return w.followsClone(gap{start: r.start, end: r.start + uint64(len(r.code))})
}

// takeClone takes the instructions that both threads run, up to where they part, and goes on as the old one.
func (n *inference) takeClone(s *fragment, r *region, p *path, rule cfi.Compact) bool {
	if rule != onEntry {
		return false
	}
	from := p.Values[x86.RIP]
	for pc, inst := range x86.All(r.code[from-r.start:], from) {
		if !n.own(s, pc, inst, cfi.Compact(cfi.Cloned)) {
			break
		}
		switch target, _ := x86.Target(inst, pc); inst.Op {
		case x86asm.TEST, x86asm.CMP:
		case x86asm.JL, x86asm.JS:
			s.pending = append(s.pending, *p)
			s.pending[len(s.pending)-1].Values[x86.RIP] = target
		case x86asm.JE:
			p.Values[x86.RIP] = pc + uint64(inst.Len)
			return true
		case x86asm.JNE:
			p.Values[x86.RIP] = target
			return true
		default:
			s.refuted = true
			return false
		}
	}
	return false
}

// own gives an instruction its rule, unless it overlaps another.
func (n *inference) own(s *fragment, pc uint64, inst *x86asm.Inst, rule cfi.Compact) bool {
	r, at := n.locate(pc)
	if slices.ContainsFunc(r.owners[at:at+inst.Len], func(owner int32) bool { return owner != 0 }) {
		return false
	}
	for i := range inst.Len {
		r.rules[at+i], r.owners[at+i] = rule, -s.number
	}
	r.owners[at], n.taken = s.number, append(n.taken, pc)
	return true
}

var onEntry = cfi.Pack(cfi.SP, 1, 0)

// join judges a path that has come to code with a rule.
func (n *inference) join(s *fragment, pc uint64, rule cfi.Compact) {
	there, owner := n.rows[sort.Search(len(n.rows), func(i int) bool { return uint64(n.rows[i].Offset) > pc })-1].Rule, int32(0)
	if r, at := n.locate(pc); r != nil {
		there, owner = r.rules[at], r.owners[at]
	}
	switch {
	case there.Kind() == cfi.PLT:
		s.meet(rule, onEntry, 0)
	case owner >= 0 && (there.Kind() == cfi.SP || there.Kind() == cfi.BP):
		s.meet(rule, there, owner)
	}
}

// meet compares a path's rule with the one that another fragment gives its place.
func (s *fragment) meet(rule, want cfi.Compact, other int32) {
	if rule == want {
		s.reaches = min(s.reaches, other)
	}
	s.refuted = s.refuted || rule.Kind() != cfi.Ask && !rule.SameCFA(want)
}
