package sinks

// Keys that differ can be spelled alike: ("a,b", "c") and ("a", "b,c") in JSON, or "a;b" and
// "a:b" in folded stacks. A reader would take them for one. So the keys that collide, and only
// they, get their strings quoted. That in turn may collide with a key that has quotes of its own.

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"sonde/runtime/internal/report"
)

// mayMislead reports whether a key has a part that could be taken for punctuation, for an escape
// or for another's. Of two keys that text spells alike unless it quotes them, one has.
func mayMislead(v report.Value) bool {
	inField := func(f report.Field) bool { return mayMislead(f.Value) }
	switch v := v.(type) {
	case report.String:
		return strings.ContainsAny(v.Text, `,\`)
	case report.Buffer:
		return bytes.ContainsAny(v, `,\`)
	case report.User:
		return true
	case *report.Packed:
		return packedMayMislead(*v)
	case report.Array:
		return slices.ContainsFunc(v, mayMislead)
	case report.Tuple:
		return slices.ContainsFunc(v, mayMislead)
	case report.Variant:
		return mayMislead(v.Values)
	case report.Record:
		return slices.ContainsFunc(v, inField)
	case report.Struct:
		return slices.ContainsFunc(v, inField)
	}
	return false
}

func packedMayMislead(p report.Packed) bool {
	for i := range p.Len {
		if packedMayMislead(p.Member(i)) {
			return true
		}
	}
	return p.Kind == report.PackedString && mayMislead(p.Text())
}

// A speller spells the keys of some rows so that a reader can tell them apart.
type speller struct {
	// spell adds the key of a row, and read returns what a reader makes of that.
	spell func(dst []byte, row int, quoted bool) []byte
	read  func(text []byte) []byte
	// changed has the keys that do not get their usual spelling.
	changed map[int][]byte
}

var spellingSeed = maphash.MakeSeed()

func (s *speller) hash(text []byte) uint64 {
	if s.read != nil {
		text = s.read(text)
	}
	return maphash.Bytes(spellingSeed, text)
}

func (s *speller) appendKey(dst []byte, row int) []byte {
	if text, isChanged := s.changed[row]; isChanged {
		return append(dst, text...)
	}
	return s.spell(dst, row, false)
}

// quoteCollisions quotes the keys that are spelled alike, where that tells any of them apart.
// It reports whether any were spelled alike.
func (s *speller) quoteCollisions(rows int) (found bool) {
	// Rows of one spelling are linked from the last, by their numbers plus one.
	last, previous := make(map[uint64]int, rows), make([]int, rows)
	var pending []uint64
	var text []byte
	for row := range rows {
		text = s.spell(text[:0], row, false)
		hash := s.hash(text)
		if previous[row], last[hash] = last[hash], row+1; previous[row] == 0 {
			continue
		}
		if found = true; !bytes.Equal(s.spell(nil, row, true), s.spell(text[:0], previous[row]-1, true)) {
			pending = append(pending, hash)
		}
	}
	s.changed = map[int][]byte{}
	for ; len(pending) > 0; pending = pending[1:] {
		for link := last[pending[0]]; link > 0; link = previous[link-1] {
			s.changed[link-1] = s.spell(nil, link-1, true)
			pending = append(pending, s.hash(s.changed[link-1]))
		}
		delete(last, pending[0])
	}
	return found
}

// numberRepeats is for keys that no quoting tells apart, such as two addresses in one function.
func (s *speller) numberRepeats(rows int) {
	hashes, uses := make([]uint64, rows), make(map[uint64]int, rows)
	var text []byte
	for row := range rows {
		text = s.appendKey(text[:0], row)
		hashes[row] = s.hash(text)
		uses[hashes[row]] = 0
	}
	for row, hash := range hashes {
		for uses[hash]++; uses[hash] > 1; uses[hash]++ {
			text = fmt.Appendf(s.appendKey(text[:0], row), " #%d", uses[hash])
			if _, taken := uses[s.hash(text)]; !taken {
				s.changed[row] = slices.Clone(text)
				break
			}
		}
	}
}

// quoteCollidingLabels does as much for the samples of one map, given how a format shows a name.
func quoteCollidingLabels(samples []*sample, show func(name string) string) {
	if len(samples) == 0 {
		return
	}
	for i := range samples[0].labels {
		// Far fewer labels than samples are distinct.
		var distinct []label
		index := map[label]int{}
		for _, s := range samples {
			if _, known := index[s.labels[i]]; !known {
				index[s.labels[i]], distinct = len(distinct), append(distinct, s.labels[i])
			}
		}
		labels := speller{read: func(text []byte) []byte { return []byte(show(string(text))) }}
		labels.spell = func(dst []byte, row int, quoted bool) []byte {
			if quoted {
				// Folded stacks have no other way to keep a semicolon.
				return append(dst, bytes.ReplaceAll([]byte(distinct[row].quoted), []byte(";"), []byte(`\x3b`))...)
			}
			return append(dst, distinct[row].text...)
		}
		labels.quoteCollisions(len(distinct))
		for _, s := range samples {
			if text, isChanged := labels.changed[index[s.labels[i]]]; isChanged {
				s.labels[i].text = string(text)
			}
		}
	}
}
