package maps

import (
	"fmt"
	"testing"
	"time"

	"sonde/codegen/plan"
	"sonde/lang/types"
	"sonde/runtime/internal/ksyms"
	"sonde/runtime/internal/values"
)

// windowed makes the map its own Windowed. It returns a function that counts a sample for each key, and cuts.
func (f fixture) windowed() (*Set, func(keys ...int64)) {
	f.Windowed = f.Map.Map
	set := NewSet(f.kernel, f.decoder)
	set.maps[f.Windowed] = f.Map
	return set, func(keys ...int64) {
		for _, key := range keys {
			f.put(main, key, plan.Tag{Generation: uint32(f.generation.Load())}, sample(1, 0))
		}
		f.check(set.Cut())
	}
}

func (w *Window) age(by time.Duration) {
	for row, updated := range w.updated {
		w.updated[row] = updated.Add(-by)
	}
}

func (w *Window) expect(t *testing.T, want string) {
	t.Helper()
	r := w.Read(View{})
	if got := fmt.Sprintf("%v, %d refused, %d forgotten", r.Rows, r.Refused, w.Forgotten); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestIdleKeysMakeRoomOnlyWhenItIsNeeded(t *testing.T) {
	f := newFixture(t, plan.Count, aggregate(types.Count), true)
	set, count := f.windowed()
	w := set.Open(f.Windowed, 2)
	w.ForgetIdle(time.Hour)
	count(1, 2)
	count(3)
	w.age(time.Hour)
	count(2)
	w.expect(t, "[{1 1} {2 2}], 1 refused, 0 forgotten")
	count(3)
	w.expect(t, "[{3 1} {2 2}], 1 refused, 1 forgotten")
	if keys, err := f.stores[main].allKeys(); len(keys) > 0 || len(f.moved.list) > 0 || err != nil {
		t.Errorf("rows were left behind, or %v", err)
	}
}

func TestATotalOfSeveralKeysNeverFalls(t *testing.T) {
	f := newFixture(t, plan.Count, aggregate(types.Count), true)
	f.decoder.Kernel = &ksyms.Table{}
	f.Key = &types.Type{Kind: types.KSym, Size: 8}
	f.symbolics = values.Symbolics(f.Key)
	symbol, err := f.decoder.Kernel.Lookup("vfs_read")
	f.check(err)
	address := int64(symbol.Address)
	set, count := f.windowed()
	w := set.Open(f.Windowed, 2)
	w.ForgetIdle(time.Hour)
	count(address, address+1)
	w.age(time.Hour)
	count(address+1, address+2)
	w.expect(t, "[{vfs_read 4}], 0 refused, 0 forgotten")
}
