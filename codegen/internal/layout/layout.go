// Package layout chooses the kernel maps that hold a script's maps.
//
// Only a plain hash with small values grows reliably in every context, so that is the main
// store, and CPUs update its values atomically. Two small preallocated maps make up for what
// it lacks: Hot for the speed of a per-CPU map, and Spare for when an allocation fails.
// A map gets each only if the script's use of it calls for one.
package layout

import (
	"fmt"
	"math"
	"math/rand/v2"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/types"
)

const (
	// usualKeys is the default of max_map_keys.
	usualKeys = 131072
	// keylessGenerations is how many may wait for the runtime, in a map without keys that a timer clears.
	keylessGenerations = 1024
	// bucketsPerKey is how many buckets the average key of a full map of histograms may use.
	bucketsPerKey = 4

	// maxSmallKey is the 512 bytes to which Linux 5.10 limits a key, less a plan.Tag.
	maxSmallKey = 512 - WordSize

	hotRows, spareRows = 512, 4096
	// maxHotKeySize keeps Hot from maps where hashing the key twice costs more than sharing it.
	maxHotKeySize = 128

	// rowOverhead is what the kernel adds to a row's key and value, with its bucket.
	rowOverhead = 64
	// smallBytes is the size up to which preallocating is the cheaper way, and maxBytes the
	// most that is preallocated unless the script asks for more keys.
	smallBytes, maxBytes = 256 << 10, 64 << 20
	maxSpareBytes        = 1 << 20
)

// The places in a plan.Cell and a plan.Slot.
const (
	CellCount = int(unsafe.Offsetof(plan.Cell{}.Count))
	CellValue = int(unsafe.Offsetof(plan.Cell{}.Value))
	CellLock  = int(unsafe.Offsetof(plan.Cell{}.Lock))
	CellSize  = int(unsafe.Sizeof(plan.Cell{}))
	SlotTurn  = int(unsafe.Offsetof(plan.Slot{}.Turn))
)

var aggregations = map[types.Function]struct {
	kind plan.Kind
	// last is the last word of a value that it needs.
	last int
}{
	types.Count:   {plan.Count, CellCount},
	types.Hist:    {plan.Hist, CellCount},
	types.LHist:   {plan.LinearHist, CellCount},
	types.Sum:     {plan.Sum, CellValue},
	types.Avg:     {plan.Avg, CellValue},
	types.Stats:   {plan.Stats, CellValue},
	types.Min:     {plan.Min, CellLock},
	types.Max:     {plan.Max, CellLock},
	types.TSeries: {plan.TimeSeries, SlotTurn},
}

// A Map is a plan.Map, with what only the programs need to know.
type Map struct {
	*plan.Map
	// Buckets is the number of values that a Tag's Bucket can have.
	Buckets int
	// Spilled is set for a map with a Spare that programs must search. It is zero until one
	// has put a row there.
	Spilled plan.Word
	Specs   []*ebpf.MapSpec
	// Twin is Windowed, unless that is this map. Its keys and values are laid out alike.
	Twin *Map
	// OnlyTwin is set if nobody would look at this map's own rows, so that updates go to the twin alone.
	OnlyTwin bool
}

// A Planner lays out the maps of one unit.
type Planner struct {
	state       *State
	usage       map[*checked.Map]usage
	interactive bool
	windows     plan.Windows
	program     *checked.Program
	has         func(features.Feature) bool
}

// NewPlanner returns a planner that takes words from state. If interactive is set, later
// units may use the maps in any way. has tells what the kernel can do.
func NewPlanner(program *checked.Program, state *State, interactive bool, windows plan.Windows, has func(features.Feature) bool) *Planner {
	return &Planner{state, findUsage(program, windows), interactive, windows, program, has}
}

// Map lays out one map. The names of its kernel maps start with name.
func (p *Planner) Map(m *checked.Map, name string) *Map {
	laid := &Map{Map: &plan.Map{Name: m.Name, Span: m.Span, Key: m.Key, KeyNames: m.KeyNames, Value: m.Value, Main: name}, Buckets: buckets(m.Value)}
	use := p.usage[m]
	laid.MaxKeys, laid.Period, laid.Subtracts = m.MaxEntries, use.period.only(), m.Subtracts
	laid.Printed, laid.Temporary = m.Printed, use.clearedAtEnd && !m.Printed
	assigned := m.Assigned && (p.interactive || m.ReadBack || m.Value.Kind != types.Int || !use.onlyStartedByAssignment())
	laid.Accumulated = !m.ReadBack && !assigned && !p.interactive
	aggregation, aggregates := aggregations[m.Value.Aggregation.Function]
	laid.Kind, laid.ValueSize = aggregation.kind, aggregation.last+WordSize
	if !aggregates {
		if laid.ValueSize = max(WordSize, Align(m.Value.Size)); !assigned && m.Value.Kind == types.Int {
			laid.Kind = plan.Counter
		}
	}
	windowed := hasWindows(m, p.windows)
	if windowed && laid.Buckets > 1 {
		laid.ValueSize = CellValue + WordSize
	}
	if (windowed || p.windows != plan.NoWindows && laid.Kind == plan.Counter) && laid.Accumulated && isOnlyUpdated(m) {
		laid.Windowed = laid.Map
	}
	if p.interactive || laid.Windowed != nil || m.Cleared && (laid.Accumulated || m.Zeroed || use.clearIsFollowed) {
		laid.Generation = p.state.NewWord()
	}
	if p.interactive || m.ReadBack && m.Zeroed {
		laid.Since = p.state.NewWord()
	}
	if m.Key != nil {
		laid.TagOffset = Align(m.Key.Size)
	}
	if laid.TagOffset > maxSmallKey && !p.has(features.LargeKeys) {
		laid.LongKey, laid.TagOffset, laid.Secret = true, WordSize, [2]uint64{rand.Uint64(), rand.Uint64()}
	}
	if laid.KeySize = laid.TagOffset; laid.KeySize == 0 || laid.Buckets > 1 || laid.HasGenerations() || windowed {
		laid.KeySize += WordSize
	}
	if windowed && laid.Windowed == nil {
		p.addTwin(laid, m)
	}
	p.addStores(laid, m, use)
	return laid
}

// RowSize returns the size of a kernel map's value.
func (m *Map) RowSize() int {
	if m.LongKey {
		return m.ValueSize + Align(m.Key.Size)
	}
	return m.ValueSize
}

// HasGenerations reports whether the map's Tag holds a generation.
func (m *Map) HasGenerations() bool { return m.Generation.Map != "" }

func buckets(value *types.Type) int {
	switch a := value.Aggregation; a.Function {
	case types.Hist:
		return 1 + (64-a.Bits)<<a.Bits
	case types.LHist:
		return 2 + int(uint64(a.Max-a.Min)/uint64(a.Step))
	case types.TSeries:
		return a.Intervals
	}
	return 1
}

func (m *Map) rows(keys int, use usage) int {
	switch rows := min(keys*m.Buckets, max(keys*bucketsPerKey, usualKeys)); {
	case m.Key != nil && m.HasGenerations():
		// One generation fills while the runtime reads the one before.
		return 2 * rows
	case m.Key != nil:
		return rows
	case !m.HasGenerations():
		return m.Buckets
	case use.clearedLive || keys > usualKeys:
		// Each generation that waits is a key.
		return max(rows, m.Buckets)
	}
	return max(min(m.Buckets*keylessGenerations, usualKeys), m.Buckets)
}

func (p *Planner) addStores(laid *Map, m *checked.Map, use usage) {
	use.live = use.live || p.interactive
	rowsEach := 1
	if laid.HasKeyRows() {
		rowsEach = 2
	}
	rows, rowBytes := rowsEach*laid.rows(laid.keysBetweenCuts(m), use), laid.KeySize+laid.RowSize()+rowOverhead
	main := laid.addStore(laid.Main, ebpf.Hash, rows)
	switch {
	case m.Key != nil && evicts(m):
		// Rows in a companion would not be evicted.
		main.Type, main.MaxEntries = ebpf.LRUHash, entries(rowsEach*m.MaxEntries*laid.Buckets)
		return
	case rows*rowBytes <= smallBytes:
	case !p.has(features.GrowingMaps):
		if m.Storage == "" && m.MaxEntries <= usualKeys {
			main.MaxEntries = uint32(min(rows, max(1, maxBytes/rowBytes)))
		}
	case use.bursty && m.Key != nil && rows*rowBytes <= maxBytes:
	default:
		main.Flags = unix.BPF_F_NO_PREALLOC
	}
	if !use.live || use.crowded {
		return
	}
	if main.Flags != 0 {
		laid.Spare = fmt.Sprint(laid.Main, "_spare")
		laid.addStore(laid.Spare, ebpf.Hash, min(spareRows, max(1, maxSpareBytes/rowBytes)))
		if !laid.Accumulated {
			laid.Spilled = p.state.NewWord()
		}
	}
	if laid.Accumulated && laid.KeySize <= maxHotKeySize && !laid.LongKey {
		laid.Hot = fmt.Sprint(laid.Main, "_hot")
		laid.addStore(laid.Hot, ebpf.PerCPUHash, min(hotRows, rows))
	}
}

func (m *Map) addStore(name string, kind ebpf.MapType, rows int) *ebpf.MapSpec {
	spec := &ebpf.MapSpec{Name: name, Type: kind, KeySize: uint32(m.KeySize), ValueSize: uint32(m.RowSize()), MaxEntries: entries(rows)}
	m.Specs = append(m.Specs, spec)
	return spec
}

// entries leaves it to the kernel to refuse a huge map, which must not wrap round to a small one.
func entries(rows int) uint32 { return uint32(min(rows, math.MaxUint32)) }
