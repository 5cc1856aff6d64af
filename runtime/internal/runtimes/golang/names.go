package golang

import (
	"sonde/usym/debuginfo"
	"sonde/usym/elffile"
	"sonde/usym/pclntab"
	"sonde/usym/store"
)

// Names returns the functions, lines and inlined calls in a Go program's pclntab, or nil.
func Names(file *elffile.File) store.Namer {
	table := pclntab.Open(file)
	if table == nil {
		return nil
	}
	table.Func(0).Name() // reads all names, while the file is as it was
	return namer{table}
}

type namer struct{ table *pclntab.Table }

func (n namer) Function(address uint64) (name string, start uint64, ok bool) {
	f, ok := n.table.Find(address)
	if !ok {
		return "", 0, false
	}
	return string(f.Name()), f.Entry, true
}

func (n namer) Frames(address uint64) (frames []debuginfo.Frame) {
	if f, ok := n.table.Find(address); ok {
		for _, frame := range f.Frames(address) {
			frames = append(frames, debuginfo.Frame(frame))
		}
	}
	return frames
}
