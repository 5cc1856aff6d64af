package plan

import (
	"cmp"

	"sonde/lang/diag"
	"sonde/lang/types"
)

// A Map is one @map of the script. Its rows lie in up to three kernel hash maps with the
// same key and value layout, and a reader merges the rows that have equal keys.
type Map struct {
	// Name includes the @.
	Name string
	Span diag.Span
	// Key is nil for a map without keys, and a tuple for one with several.
	Key *types.Type
	// KeyNames are those of checked.Map.
	KeyNames []string
	// Value is the type that the checker gave to the map's values. For an aggregation it has
	// the sign, and the parameters of a histogram or a time series.
	Value *types.Type
	Kind  Kind

	// Main names the kernel map that holds the keys. It is never per-CPU.
	Main string
	// Hot names a small per-CPU map, or is empty. An aggregation's key that is updated often
	// gets a row there too, which takes its later updates, so CPUs do not fight over it.
	Hot string
	// Spare names a small preallocated map, or is empty. It takes the rows that Main refused
	// for lack of memory. Should a key of kind Plain be in both, Main's row is the true one.
	Spare string

	// A kernel key is the script's key at offset 0, and a Tag at TagOffset if TagOffset is less
	// than KeySize. Padding, and the bytes after a string's NUL, are zero.
	KeySize, TagOffset int
	// ValueSize is a multiple of 8.
	ValueSize int
	// LongKey is set if the script's key is too long for this kernel. A digest of one word then
	// stands for it in the kernel key, and the key itself follows the value in each row.
	LongKey bool
	// Secret is that of the digest.
	Secret [2]uint64

	// Generation is the generation that updates go to, which clear and zero raise. Once running
	// programs have finished, the rows of earlier ones no longer change: the runtime reads them for
	// PrintMap and deletes them for ClearMap. After ZeroMap it deletes them too, and goes on
	// showing their keys.
	//
	// A map has none if nothing zeroes it and only the end of the run can clear it. Then ClearMap deletes every row.
	Generation Word
	// Since is set if programs may look for keys that zero has kept. It is the generation that
	// the last clear began. Each key then also has a key row, whose value means nothing, and whose
	// Tag has that generation and KeyRow. So the key row outlasts zero, but not clear or delete.
	Since Word
	// Accumulated is set if no program reads the map or assigns to it, so rows may be moved at any time.
	Accumulated bool

	// Windowed is where the runtime takes an aggregation's samples from, window by window, if the run has windows.
	// That map is Accumulated, and only the runtime raises its Generation. It is this map itself if the script
	// only updates it. Otherwise it is a twin that gets the same updates, so that neither side disturbs the other.
	// A Counter has no twin.
	Windowed *Map
	// MaxKeys is how many keys the map is to hold.
	MaxKeys int
	// Period is the nanoseconds that one sample stands for, if the map only counts those of one profile probe.
	Period uint64
	// Printed is set if the script prints the map. Temporary is set if it does not, and clears it in end,
	// as scripts do with what they keep for themselves.
	Printed, Temporary bool
	// Subtracts is set for a sum that the script evidently takes from too.
	Subtracts bool
}

// Windows says what the runtime does with the aggregations while the probes run.
type Windows uint8

// With ReadWindows it takes their samples for readers beside the script. With PrintWindows it also prints those in the script's place.
const (
	NoWindows Windows = iota
	ReadWindows
	PrintWindows
)

// Adds reports whether the map is a count, or a sum that is meant only to grow.
func (m *Map) Adds() bool { return m.Kind == Count || m.Kind == Sum && !m.Subtracts }

// HasKeyRows reports whether the map has a Since.
func (m *Map) HasKeyRows() bool { return m.Since.Map != "" }

// A Tag follows the script's key in a kernel key.
type Tag struct {
	// Generation has the low bits of Map.Generation, so compare it by signed difference.
	Generation uint32
	// Bucket is the row's bucket in a histogram, or its slot in a time series.
	Bucket uint32
}

// KeyRow is the bit of Tag.Bucket that marks a key row: see Map.Since.
const KeyRow = 1 << 31

// A Kind says what a Map's values are, and how two of them merge.
type Kind uint8

// The kinds of map. All but Plain, Counter and TimeSeries have a Cell for a value.
const (
	// Plain holds a value of the type Map.Value at offset 0.
	Plain Kind = iota
	// Counter is a Plain integer that, once begin has run, changes only by ++, --, += and -=.
	// Rows add up as 64-bit numbers, whose low bytes are the value.
	Counter
	// Count adds up Count.
	Count
	// Sum adds up Value.
	Sum
	// Avg and Stats add up both.
	Avg
	Stats
	// Min and Max keep the extreme of the cells whose Count is not zero. Value is its rank: see RankMask.
	Min
	Max
	// Hist adds up Count by bucket. With 2^k buckets to each power of two, bucket 0 has the
	// negative values, and 1+v has v below 2^k. A larger v, whose top bit is bit t, is in bucket
	// 1 + (t-k+1)<<k + the k bits below the top one. So for k = 0: 1 is [0], 2 is [1], 3 is [2, 4).
	// In a run with windows, both kinds of histogram also add up Value.
	Hist
	// LinearHist adds up Count by bucket. Bucket 0 has the values below min, and
	// 1 + (v-min)/step the others, up to 1 + (max-min)/step, which has those from max on too.
	LinearHist
	// TimeSeries has a Slot for a value, which holds the latest interval that fell on it. Its cell
	// is that of Map.Function, or has the last sample. Of two rows, the later interval wins.
	TimeSeries
)

// A Cell is the value of an aggregation. A map has only its first ValueSize bytes.
type Cell struct {
	// Count is the number of samples. Sum leaves it zero, and Min and Max set it to one.
	Count uint64
	Value uint64
	// Lock is the programs' own, on kernels without compare-and-swap.
	Lock uint64
}

// A Slot is one row of a time series.
type Slot struct {
	Cells [2]Cell
	// Turn has the index of the cell in use in its lowest bit. The rest numbers that cell's
	// interval: the wall-clock time in nanoseconds, divided by the interval's length.
	Turn uint64
}

// Function returns what combines the samples of one cell. It is TSeries for the last sample.
func (m *Map) Function() types.Function {
	a := m.Value.Aggregation
	if a.Function == types.TSeries {
		return cmp.Or(a.Inner, types.TSeries)
	}
	return a.Function
}

// RankMask turns a sample of min or max into its rank, and back, by exclusive or. The extreme
// sample has the greatest rank, as an unsigned number, so a cell of zeros is below them all.
// For any other function the mask is zero.
func (m *Map) RankMask() (mask uint64) {
	if m.Value.Signed {
		mask = 1 << 63
	}
	switch m.Function() {
	case types.Max:
		return mask
	case types.Min:
		return ^mask
	}
	return 0
}
