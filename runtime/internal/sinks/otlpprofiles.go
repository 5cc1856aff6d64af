package sinks

import (
	"math"

	"sonde/runtime/internal/report"
)

// The tables of a ProfilesDictionary, by their fields' numbers.
const (
	mappingTable = iota + 1
	locationTable
	functionTable
	linkTable
	stringTable
	attributeTable
	stackTable
)

// A dictionary has each distinct entry once. The first of every table is empty.
type dictionary struct {
	encoded   message
	indexes   [stackTable + 1]map[string]uint64
	locations map[*location]uint64
}

func newDictionary() *dictionary {
	d := &dictionary{locations: map[*location]uint64{}}
	for table := uint64(mappingTable); table <= stackTable; table++ {
		d.indexes[table] = map[string]uint64{}
		d.index(table, nil)
	}
	return d
}

func (d *dictionary) index(table uint64, entry message) uint64 {
	index, known := d.indexes[table][string(entry)]
	if !known {
		index = uint64(len(d.indexes[table]))
		d.indexes[table][string(entry)], d.encoded = index, d.encoded.nested(table, entry)
	}
	return index
}

func (d *dictionary) text(text string) uint64 {
	return d.index(stringTable, message(report.Printable(text)))
}

func (d *dictionary) attribute(key string, value message) uint64 {
	return d.index(attributeTable, message{}.varint(1 /* key_strindex */, d.text(key)).nested(2 /* value */, value))
}

func (d *dictionary) valueType(name, unit string) message {
	return message{}.varint(1 /* type_strindex */, d.text(name)).varint(2 /* unit_strindex */, d.text(unit))
}

// OTLPProfile returns an ExportProfilesServiceRequest for a stack map, or nil if that has no samples.
func OTLPProfile(resource []Attribute, m *report.Map) []byte {
	d, samples := newDictionary(), new(sampler).samples(m)
	if len(samples) == 0 {
		return nil
	}
	quoteCollidingLabels(samples, report.Printable)
	p := message{}.nested(1 /* sample_type */, d.valueType(sampleType(m.Schema), m.Unit))
	for _, sample := range samples {
		p = p.nested(2 /* samples */, d.sample(sample))
	}
	kind, unit, period := periodOf(m.Schema)
	p = p.fixed(3 /* time_unix_nano */, uint64(m.Start.UnixNano())).varint(4 /* duration_nano */, uint64(m.End.Sub(m.Start)))
	p = p.nested(5 /* period_type */, d.valueType(kind, unit)).varint(6 /* period */, uint64(period))
	return request(resource, message{}.nested(2 /* profiles */, p)).nested(2 /* dictionary */, d.encoded)
}

func (d *dictionary) sample(s *sample) message {
	var locations, attributes []uint64
	for _, l := range s.locations {
		locations = append(locations, d.location(l))
	}
	taken := map[string]bool{}
	for _, l := range s.labels {
		attributesOf(unique(l.name, taken), report.Printable(l.text), func(key string, value message) {
			attributes = append(attributes, d.attribute(key, value))
		})
	}
	stack := d.index(stackTable, message{}.varints(1 /* location_indices */, locations))
	return message{}.varint(1 /* stack_index */, stack).varints(2 /* attribute_indices */, attributes).varints(4 /* values */, []uint64{uint64(s.weight)})
}

func (d *dictionary) location(l *location) uint64 {
	if index, known := d.locations[l]; known {
		return index
	}
	entry := message{}.varint(1 /* mapping_index */, d.mapping(l)).varint(2 /* address */, l.address)
	for _, f := range l.functions {
		function := d.index(functionTable, message{}.varint(1 /* name_strindex */, d.text(f.Function)).varint(3 /* filename_strindex */, d.text(f.File)))
		entry = entry.nested(3 /* lines */, message{}.varint(1 /* function_index */, function).varint(2 /* line */, uint64(f.Number)))
	}
	if l.kind == kernelFrame || l.kind == nativeFrame {
		entry = entry.varints(4 /* attribute_indices */, []uint64{d.attribute("profile.frame.type", stringValue(string(l.kind)))})
	}
	d.locations[l] = d.index(locationTable, entry)
	return d.locations[l]
}

// mapping maps a file whole at address zero, as in pprof.
func (d *dictionary) mapping(l *location) uint64 {
	if l.file() == "" {
		return 0
	}
	entry := message{}.varint(2 /* memory_limit */, math.MaxUint64).varint(4 /* filename_strindex */, d.text(l.file()))
	if l.mapping.BuildID != "" {
		entry = entry.varints(5 /* attribute_indices */, []uint64{d.attribute("process.executable.build_id.gnu", stringValue(l.mapping.BuildID))})
	}
	return d.index(mappingTable, entry)
}
