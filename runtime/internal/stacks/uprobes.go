package stacks

import (
	"os"

	"sonde/usym/elffile"
	"sonde/usym/space"
	"sonde/usym/store"
)

// uprobes knows where they lie, which tells of one mapping in a process that has left no record.
type uprobes struct {
	places map[uint32][]probePlace
	files  map[*elffile.File]*store.File
}

type probePlace struct {
	file   *store.File
	offset uint64
	// entry is false for a uretprobe, which fires in the caller.
	entry bool
}

func newUprobes() uprobes {
	return uprobes{map[uint32][]probePlace{}, map[*elffile.File]*store.File{}}
}

// add calls read the first time that it sees a file.
func (u uprobes) add(probe uint32, image *elffile.File, offset uint64, onReturn bool, read func(*elffile.File) (*store.File, error)) error {
	file := u.files[image]
	if file == nil {
		var err error
		if file, err = read(image); err != nil {
			return err
		}
		u.files[image] = file
	}
	u.places[probe] = append(u.places[probe], probePlace{file, offset, !onReturn})
	return nil
}

// addTo adds the file of a uprobe that fired at this address to a view.
func (u uprobes) addTo(view space.View, probe uint32, address uint64) space.View {
	pageSize := uint64(os.Getpagesize())
	places := u.places[probe]
	var fired *probePlace
	for i, p := range places {
		if p.entry && (address-p.offset)%pageSize == 0 {
			if fired != nil && *fired != p {
				return view // either could have fired
			}
			fired = &places[i]
		}
	}
	switch {
	case fired != nil:
		return view.WithProbe(fired.file, fired.offset, address)
	case len(places) == 1:
		return view.WithProbe(places[0].file, places[0].offset, 0)
	}
	return view
}
