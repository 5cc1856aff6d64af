package maps

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"sonde/bpf/loader"
	"sonde/codegen/plan"
	"sonde/lang/config"
	"sonde/lang/types"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/values"
	"sonde/tests/need"
)

// A fixture is a map with int64 keys in real kernel maps, which the test fills as programs would.
type fixture struct {
	*Map
	t *testing.T
}

const (
	spare = iota
	hot
	main
)

func newFixture(t *testing.T, kind plan.Kind, value *types.Type, generations bool) fixture {
	need.Root(t)
	layout := &plan.Map{
		Name: "@", Key: types.Int64, Value: value, Kind: kind,
		Main: "main", Hot: "hot", Spare: "spare", KeySize: 16, TagOffset: 8, ValueSize: 56,
	}
	l := loader.New()
	for name, kind := range map[string]ebpf.MapType{"main": ebpf.Hash, "hot": ebpf.PerCPUHash, "spare": ebpf.Hash} {
		l.Declare(&ebpf.MapSpec{Name: name, Type: kind, KeySize: 16, ValueSize: 56, MaxEntries: 20000})
	}
	if generations {
		l.Declare(&ebpf.MapSpec{Name: "words", Type: ebpf.Array, KeySize: 4, ValueSize: 16, MaxEntries: 1, Flags: unix.BPF_F_MMAPABLE})
		layout.Generation = plan.Word{Map: "words", Offset: 8}
	}
	kernel := NewKernel(l)
	t.Cleanup(func() { kernel.Close(); l.Close() })
	m := newMap(layout, kernel, &values.Decoder{Config: config.Default()})
	if err := m.open(); err != nil {
		t.Fatal(err)
	}
	return fixture{m, t}
}

func (m *kernelMap) allKeys() (keys []byte, err error) {
	err = m.each(func(key, _ []byte) { keys = append(keys, key...) })
	return keys, err
}

func aggregate(function types.Function) *types.Type {
	return types.AggregateOf(types.Aggregation{Function: function}, true)
}

func (f fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// put stores a cell, which has a sample where the kernel has its rank.
func (f fixture) put(store int, key int64, tag plan.Tag, cell plan.Cell) {
	f.t.Helper()
	cell.Value ^= f.RankMask()
	f.putSlot(store, key, tag, plan.Slot{Cells: [2]plan.Cell{cell}})
}

// putSlot stores a value. In the per-CPU map only the last CPU has it.
func (f fixture) putSlot(store int, key int64, tag plan.Tag, slot plan.Slot) {
	f.t.Helper()
	whole, err := binary.Append(binary.NativeEndian.AppendUint64(nil, uint64(key)), binary.NativeEndian, tag)
	f.check(err)
	if store != hot {
		f.check(f.stores[store].Put(whole, slot))
		return
	}
	f.check(f.stores[hot].Put(whole, append(make([]plan.Slot, f.stores[hot].copies-1), slot)))
}

func (f fixture) expect(generation uint64, want string) {
	f.t.Helper()
	table, err := f.Read(generation, View{})
	f.check(err)
	got := ""
	for _, row := range table.Rows {
		got += fmt.Sprintf("%d:%d ", row.Key, row.Value)
	}
	if got != want {
		f.t.Errorf("up to generation %d: got %q, want %q", generation, got, want)
	}
}

func sample(count uint64, value int64) plan.Cell {
	return plan.Cell{Count: count, Value: uint64(value)}
}

func TestCompanionsMerge(t *testing.T) {
	for _, c := range []struct {
		kind     plan.Kind
		function types.Function
		want     string
	}{
		{plan.Count, types.Count, "-2:1 1:4 "},
		{plan.Sum, types.Sum, "1:-21 -2:7 "},
		{plan.Avg, types.Avg, "1:-5 -2:7 "},
		{plan.Min, types.Min, "1:-10 -2:7 "},
		{plan.Max, types.Max, "1:-2 -2:7 "},
	} {
		t.Run(string(c.function), func(t *testing.T) {
			f := newFixture(t, c.kind, aggregate(c.function), true)
			f.put(main, 1, plan.Tag{}, sample(1, -9))
			f.put(hot, 1, plan.Tag{}, sample(2, -10))
			f.put(spare, 1, plan.Tag{}, sample(1, -2))
			f.put(hot, -2, plan.Tag{}, sample(1, 7))
			f.expect(0, c.want)
			f.generation.Add(1)
			f.check(f.Zero(0))
			f.expect(0, "-2:0 1:0 ")
			f.check(f.Clear(0))
			f.expect(0, "")
		})
	}
}

func TestWaitingGenerationsStayApart(t *testing.T) {
	// The second run crosses the point where the keys' low bits wrap.
	for _, first := range []uint64{0, math.MaxUint32 - 1} {
		f := newFixture(t, plan.Count, aggregate(types.Count), true)
		f.firstUnmoved = first
		for g := range uint64(4) {
			f.put(main, 1, plan.Tag{Generation: uint32(first + g)}, sample(1<<g, 0))
			f.put(hot, int64(10+g), plan.Tag{Generation: uint32(first + g)}, sample(100, 0))
		}
		f.generation.Store(first + 3)
		f.expect(first, "1:1 10:100 ")
		f.check(f.Clear(first))
		f.expect(first+1, "1:2 11:100 ")
		f.expect(first+2, "1:6 11:100 12:100 ")
		f.check(f.Zero(first + 2))
		f.expect(first+3, "11:0 12:0 1:8 13:100 ")
		if keys, _ := f.stores[main].allKeys(); len(keys) != f.KeySize {
			t.Errorf("ended generations still take room in the kernel: %x", keys)
		}
		f.generation.Add(1)
		f.check(f.Clear(first + 3))
		f.expect(Everything, "")
	}
}

func TestManyBatches(t *testing.T) {
	f := newFixture(t, plan.Sum, aggregate(types.Sum), false)
	const keys = 15000
	for key := range int64(keys) {
		f.put(main, key, plan.Tag{}, sample(1, -key))
		f.put(hot, key, plan.Tag{}, sample(1, -key))
	}
	table, err := f.Read(Everything, View{})
	f.check(err)
	if len(table.Rows) != keys {
		t.Fatalf("read %d rows of %d", len(table.Rows), keys)
	}
	for i, row := range table.Rows {
		if key := report.Int(keys - 1 - i); row.Key != key || row.Value != -(key+key) {
			t.Fatalf("row %d has key %d and value %d", i, row.Key, row.Value)
		}
	}
}

func TestDeleteSkipsKeysThatAreGone(t *testing.T) {
	f := newFixture(t, plan.Count, aggregate(types.Count), false)
	for key := range int64(5) {
		f.put(main, key, plan.Tag{}, sample(1, 0))
	}
	keys, err := f.stores[main].allKeys()
	f.check(err)
	for _, i := range []int{0, 2, 4} {
		f.check(f.stores[main].Delete(keys[i*f.KeySize:][:f.KeySize]))
	}
	f.check(f.stores[main].delete(keys))
	f.expect(0, "")
}

func TestTimeSeriesKeepsItsLatestIntervals(t *testing.T) {
	value := types.AggregateOf(types.Aggregation{Function: types.TSeries, Intervals: 3, Inner: types.Sum}, true)
	f := newFixture(t, plan.TimeSeries, value, false)
	for store, epochs := range [][]uint64{{9, 7, 11}, {6, 11}} {
		for _, epoch := range epochs {
			slot := plan.Slot{Turn: 2*epoch + epoch%2}
			slot.Cells[epoch%2] = plan.Cell{Count: 1, Value: epoch}
			f.putSlot(store, 1, plan.Tag{Bucket: uint32(epoch % 3)}, slot)
		}
	}
	table, err := f.Read(Everything, View{})
	f.check(err)
	if got, want := fmt.Sprint(table.Rows[0].Value.(report.Series).Buckets), "[{9 9} {11 22}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestClearAndZeroStartAWindow(t *testing.T) {
	f := newFixture(t, plan.Count, aggregate(types.Count), true)
	start := func() time.Time {
		r, err := f.Read(Everything, View{})
		f.check(err)
		return r.Start
	}
	for generation, reset := range []func(uint64) error{f.Clear, f.Zero} {
		before := start()
		if !start().Equal(before) {
			t.Error("a read has started a window")
		}
		f.generation.Add(1)
		if f.check(reset(uint64(generation))); !start().After(before) {
			t.Errorf("the window goes on after generation %d", generation)
		}
	}
}

func TestSchemaNamesEachPartOfAKey(t *testing.T) {
	inner := types.RecordOf(types.Field{Name: "who", Type: types.Int8}, types.Field{Name: "stack", Type: types.StackOf(types.UStack, types.Stack{})})
	schema := SchemaOf(&plan.Map{
		Name: "@wait_us", Kind: plan.Sum, Key: types.TupleOf(types.StringOf(16), inner, types.Int8), KeyNames: []string{"comm", "", ""},
	})
	want := []report.Key{{Name: "comm"}, {Name: "who"}, {Kind: report.UserStackKey}, {Name: "key3"}}
	if !slices.Equal(schema.Keys, want) || schema.Unit != "microseconds" || !schema.IsStackMap() {
		t.Errorf("got %+v", schema)
	}
}
