package python

// This file reads the interpreter's containers in a process's memory. Any address may turn out to hold something else.

import (
	"bytes"
	"iter"
)

const (
	wordSize = 8

	typeName, typeBase   = 24, 256
	dictKeys, dictValues = 32, 40
	setMask, setTable    = 32, 40
	// firstMember is a module's dictionary, a weak reference's object, and the generator of what wraps one.
	firstMember = 16

	maxEntries = 1 << 24
)

// An objectReader knows objects by the names of their types.
type objectReader struct {
	reader
	typeNames map[uint64]string
}

// kind returns the name of an object's type, or "".
func (r objectReader) kind(object uint64) string {
	const longest = 32
	of := r.word(object + objectType)
	name, known := r.typeNames[of]
	if !known {
		text, _, _ := bytes.Cut(r.bytes(r.word(of+typeName), longest), []byte{0})
		name = string(text)
		r.typeNames[of] = name
	}
	return name
}

func (r objectReader) isInstance(object, class uint64) bool {
	const maxBases = 16
	of := r.word(object + objectType)
	for i := 0; i < maxBases && of != 0 && of != class; i++ {
		of = r.word(of + typeBase)
	}
	return of == class
}

// item returns the value of a text in a dictionary that is no instance's, or 0.
func (r objectReader) item(dict uint64, key string) uint64 {
	if r.kind(dict) != "dict" {
		return 0
	}
	// An entry is a key and its value, and may have a hash before them. The entries follow a table of their indexes.
	keys := r.word(dict + dictKeys)
	shape := r.word(keys + 8)
	count, first, stride := r.word(keys+24), keys+32+1<<uint8(shape>>8), uint64(2*wordSize)
	if r.Minor == 10 {
		indexBytes := uint64(1)
		for indexBytes < wordSize && shape > 1<<(8*indexBytes)-1 {
			indexBytes *= 2
		}
		count, first = r.word(keys+32), keys+40+shape*indexBytes
	}
	if r.Minor == 10 || uint8(shape>>16) == 0 {
		first, stride = first+wordSize, 3*wordSize
	}
	const maxNames = 1 << 16
	for i := range min(count, maxNames) {
		if name := r.word(first + i*stride); r.word(name+objectLength) == uint64(len(key)) && r.text(name) == key {
			return r.word(first + i*stride + wordSize)
		}
	}
	return 0
}

// global returns a variable of a module that an interpreter has imported, or 0. The place of sys.modules
// in the interpreter's state moves between releases, so each word there is tried.
func (r objectReader) global(interpreter uint64, module string, names ...string) uint64 {
	const searchedBytes = 16 << 10
	for offset := uint64(0); offset < searchedBytes; offset += wordSize {
		found := r.item(r.word(interpreter+offset), module)
		if r.kind(found) != "module" {
			continue
		}
		for _, name := range names {
			if value := r.item(r.word(found+firstMember), name); value != 0 {
				return value
			}
		}
		break
	}
	return 0
}

// weakSet returns the set inside a weakref.WeakSet, or 0. That is its first attribute, and those lie
// in the object, or in an array that it or its dictionary points to.
func (r objectReader) weakSet(object uint64) uint64 {
	const inlineValues, valuesHeader = 16, 8
	before := r.word(object - 3*wordSize)
	for _, values := range map[uint8][]uint64{
		10: {r.word(r.word(object+firstMember) + dictValues)},
		11: {r.word(object - 4*wordSize), r.word(before + dictValues)},
		12: {before + 1, r.word(before + dictValues)},
		13: {object + inlineValues + valuesHeader, object + inlineValues + valuesHeader + wordSize}, // 3.14 sorts them
	}[min(r.Minor, 13)] {
		if r.kind(r.word(values)) == "set" {
			return r.word(values)
		}
	}
	return 0
}

// referents visits the objects of a set's weak references.
func (r objectReader) referents(set uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		table := r.word(set + setTable)
		for i := range min(r.word(set+setMask)+1, maxEntries) {
			if key := r.word(table + i*2*wordSize); key != 0 && r.word(table+i*2*wordSize+wordSize) != ^uint64(0) && !yield(r.word(key+firstMember)) {
				return
			}
		}
	}
}
