package events

// A held event stays the record that the kernel sent. So it is decoded, and its stacks are named, only if it is committed.

import (
	"container/list"
	"fmt"
	"slices"

	"sonde/codegen/plan"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/values"
)

// heldEventBytes is about what holding an event takes besides its record.
const heldEventBytes = 64

type speculations struct {
	byKey map[uint64]*list.Element
	// byAge has each *speculation, the oldest first.
	byAge list.List
	bytes int
	// dropped counts the events that found no room, and reported those of them that a warning has told of.
	dropped, reported uint64
	// committed are still to be performed, since the output was full.
	committed []heldEvent
}

type speculation struct {
	key    uint64
	events []heldEvent
	bytes  int
}

type heldEvent struct {
	*heldKind
	record []byte
}

// A heldKind is what the held events of one place in the script share.
type heldKind struct {
	perform   func(record []byte)
	symbolics []values.Symbolic
}

// withSpeculation returns what performs an event or holds it, as its record says.
func (d *Dispatcher) withSpeculation(event *plan.Event, perform func(record []byte)) func(record []byte) {
	kind := &heldKind{perform: perform}
	for _, arg := range event.Args {
		for _, s := range values.Symbolics(arg.Type) {
			kind.symbolics = append(kind.symbolics, values.Symbolic{Offset: arg.Offset + s.Offset, Type: s.Type})
		}
	}
	return func(record []byte) {
		if tag := values.Of(event.Speculation.Type, record[event.Speculation.Offset:]); tag.Member(0).Word() != 0 {
			d.held.add(tag.Member(1).Word(), heldEvent{kind, slices.Clone(record)}, d.options.Settings.MaxHeldBytes)
		} else {
			perform(record)
		}
	}
}

func (s *speculations) add(key uint64, event heldEvent, room int) {
	if s.byKey == nil {
		s.byKey = map[uint64]*list.Element{}
	}
	if s.byKey[key] == nil {
		s.byKey[key] = s.byAge.PushBack(&speculation{key: key})
	}
	held, size := s.byKey[key].Value.(*speculation), heldEventBytes+len(event.record)
	held.events, held.bytes, s.bytes = append(held.events, event), held.bytes+size, s.bytes+size
	for s.bytes > room {
		s.dropped += uint64(len(s.take(s.byAge.Front().Value.(*speculation).key)))
	}
}

func (s *speculations) take(key uint64) []heldEvent {
	element := s.byKey[key]
	if element == nil {
		return nil
	}
	held := s.byAge.Remove(element).(*speculation)
	delete(s.byKey, key)
	s.bytes -= held.bytes
	return held.events
}

// performCommitted reports whether it has done all, and the output has room for more.
func (d *Dispatcher) performCommitted() bool {
	for ; len(d.held.committed) > 0 && !d.output.Full(); d.held.committed = d.held.committed[1:] {
		d.held.committed[0].perform(d.held.committed[0].record)
	}
	if len(d.held.committed) == 0 {
		d.held.committed = nil
	}
	return d.held.committed == nil && !d.output.Full()
}

// eachIdentity calls visit with each stack and symbol that is held.
func (s *speculations) eachIdentity(visit func(identity uint64)) {
	in := func(events []heldEvent) {
		for _, event := range events {
			for _, symbolic := range event.symbolics {
				visit(symbolic.In(event.record).Word())
			}
		}
	}
	in(s.committed)
	for _, element := range s.byKey {
		in(element.Value.(*speculation).events)
	}
}

func (d *Dispatcher) reportDroppedSpeculations() {
	if lost := d.held.dropped - d.held.reported; lost > 0 {
		message := fmt.Sprintf("%d held events were dropped for lack of room. Commit or discard each key sooner, or raise max_held_bytes", lost)
		d.held.reported = d.held.dropped
		d.notify(&report.Notice{Call: report.Fault, Message: message, Count: lost, Diagnostic: "WARNING: " + message})
	}
}
