package procfs

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

const maps = `00400000-00401000 r-xp 00002000 fd:1a 77                         /a b\012c (deleted)
7f00-8000 rw-p 00000000 00:00 0 
`

func TestParseMaps(t *testing.T) {
	want := []Region{
		{Start: 0x400000, End: 0x401000, Offset: 0x2000, Device: unix.Mkdev(0xfd, 0x1a), Inode: 77, Executable: true, Path: "/a b\nc (deleted)"},
		{Start: 0x7f00, End: 0x8000},
	}
	if got := parseMaps(maps); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func FuzzMaps(f *testing.F) {
	f.Add(maps)
	f.Fuzz(func(t *testing.T, text string) {
		for _, r := range parseMaps(text) {
			if r.Start >= r.End {
				t.Errorf("got %+v", r)
			}
		}
	})
}
