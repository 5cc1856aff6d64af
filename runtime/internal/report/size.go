package report

// These are about the memory that a Value takes in a list, and that a slice or a string takes beside its contents.
const valueBytes, headerBytes = 16, 24

// Size returns about how much memory the rows hold on to.
func (m *Map) Size() (bytes int) {
	for _, row := range m.Rows {
		bytes += SizeOf(row.Key) + SizeOf(row.Value)
	}
	return bytes
}

// SizeOf returns about how much memory a value holds on to. Frames are shared, so it leaves them out.
func SizeOf(v Value) int {
	contents := 0
	switch v := v.(type) {
	case *Packed:
		contents = len(v.Bytes)
	case String:
		contents = len(v.Text)
	case Buffer:
		contents = len(v)
	case *Stack:
		contents = 8 * len(v.Frames)
	case Histogram:
		contents = 16 * len(v.Buckets)
	case Series:
		contents = 16 * len(v.Buckets)
	case Array:
		contents = sizeOfMembers(v)
	case Tuple:
		contents = sizeOfMembers(v)
	case Variant:
		contents = SizeOf(v.Values)
	case Record:
		contents = sizeOfFields(v)
	case Struct:
		contents = sizeOfFields(v)
	}
	return valueBytes + headerBytes + contents
}

func sizeOfMembers(members []Value) (bytes int) {
	for _, member := range members {
		bytes += SizeOf(member)
	}
	return bytes
}

func sizeOfFields(fields []Field) (bytes int) {
	for _, field := range fields {
		bytes += headerBytes + SizeOf(field.Value)
	}
	return bytes
}
