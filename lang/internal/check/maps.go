package check

import (
	"maps"
	"math"
	"slices"
	"strings"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/internal/syntax"
	"sonde/lang/types"
)

// mapState is a map whose types are being inferred.
type mapState struct {
	*checked.Map
	key, value slot
	shape      shape
	written    bool // whether any statement stores in it, rightly or not
	needed     bool // by more than the blocks that are dormant
	frozen     bool // by an earlier unit, so that nothing may change
}

type shape uint8

const (
	unshaped shape = iota
	scalar
	keyed
)

func (c *checker) mapCalled(name string, at diag.Span) *mapState {
	m := c.maps[name]
	if m == nil {
		if len(c.maps) == MaxMaps {
			panic(overLimit{diag.Errorf(at, "The script has more than the limit of %d maps", MaxMaps)})
		}
		m = &mapState{Map: &checked.Map{Name: name, Span: at, MaxEntries: c.config.MaxMapKeys}, key: slot{at: at}, value: slot{at: at}}
		if declared := c.unassigned[name]; declared != nil {
			m.Storage, m.MaxEntries = declared.Storage, declared.MaxEntries
		}
		c.maps[name], c.mapOrder = m, append(c.mapOrder, m)
	}
	if c.last.uses[m] |= 0; !m.frozen {
		m.Awaited, m.needed = m.Awaited || c.dormant, m.needed || !c.dormant
	}
	return m
}

var storages = []string{string(checked.Hash), string(checked.LRUHash), string(checked.PerCPUHash), string(checked.PerCPULRUHash)}

func (c *checker) declareMap(d *syntax.MapDecl) {
	at := c.span(d)
	size := c.topLevel(d.Entries)
	entries, _ := constantOf(size)
	switch {
	case isInvalid(size):
	case c.maps[d.Name] != nil:
		c.errorf(at, "Map %s is already declared", d.Name)
	case !slices.Contains(storages, d.Storage):
		c.errorf(at, "Invalid bpf map type: %s", d.Storage).Hintf("valid map types are hash, lruhash, percpuhash and percpulruhash")
	case size.Type().Kind != types.Int || entries == 0 || entries > math.MaxInt32:
		c.errorf(c.span(d.Entries), "The size of a map must be a constant from 1 to %d", math.MaxInt32)
	default:
		m := c.mapCalled(d.Name, at)
		m.Storage, m.MaxEntries = checked.Storage(d.Storage), int(entries)
	}
}

// lookupMap returns the map that x names, or nil.
func (c *checker) lookupMap(x *syntax.Map) *mapState {
	if c.macro == nil {
		return c.mapCalled(x.Name, c.span(x))
	}
	m := c.mapArgs[x.Name]
	if m == nil {
		c.errorf(c.span(x), "Unhygienic access to map: %s. Maps must be passed into the macro as arguments.", x.Name)
	}
	return m
}

func (c *checker) resetMaps() {
	for _, m := range c.mapOrder {
		if !m.frozen {
			m.key.used, m.value.used, m.ReadBack, m.Assigned, m.Cleared, m.Zeroed = false, false, false, false, false, false
			m.Printed, m.Subtracts = false, false
		}
	}
}

// note sets one of a map's flags, for code that can run.
func (c *checker) note(m *mapState, flag *bool) {
	switch {
	case c.unused > 0:
	case !m.frozen:
		*flag = true
	case c.late && !*flag && !c.options.Interactive:
		c.errorf(m.Span, "%s was not laid out for what this file's probes do with it", m.Name)
	}
}

func (c *checker) requireShape(m *mapState, want shape, at diag.Span) bool {
	switch {
	case m.shape == unshaped:
		m.shape = want
		if m.value.used {
			c.markStale(at)
		}
	case m.shape != want && want == keyed:
		c.errorf(at, "%s used as a map with an explicit key (non-scalar map), previously used without an explicit key (scalar map)", m.Name)
		return false
	case m.shape != want:
		c.errorf(at, "%s used as a map without an explicit key (scalar map), previously used with an explicit key (non-scalar map)", m.Name)
		return false
	}
	return true
}

// entry is a checked @map[key]. The key is nil if the map has none.
type entry struct {
	*mapState
	keyExpr checked.Expr
	at      diag.Span
}

func (c *checker) mapEntry(x *syntax.Map) (entry, bool) {
	e := entry{mapState: c.lookupMap(x), at: c.span(x)}
	switch {
	case e.mapState == nil:
		return e, false
	case x.Keys == nil:
		return e, c.requireShape(e.mapState, scalar, e.at)
	case len(x.Keys) == 1:
		e.keyExpr = c.mapKey(e.mapState, c.value(x.Keys[0]))
	default:
		e.keyExpr = c.mapKey(e.mapState, c.tuple(&syntax.Tuple{Node: x.Node, Elems: x.Keys}))
	}
	if e.KeyNames == nil && !e.frozen {
		for _, key := range x.Keys {
			key, _ = c.resolve(key)
			e.KeyNames = append(e.KeyNames, keyName(key))
		}
	}
	return e, !isInvalid(e.keyExpr)
}

// keyName returns the word that a person would call a key by, such as comm, or fd for args.fd. There may be none.
func keyName(x syntax.Expr) string {
	switch x := x.(type) {
	case *syntax.Ident:
		return x.Name
	case *syntax.Variable:
		return x.Name[1:]
	case *syntax.Field:
		return strings.TrimLeft(x.Name, "0123456789")
	case *syntax.Paren:
		return keyName(x.X)
	case *syntax.Cast:
		return keyName(x.X)
	case *syntax.Call:
		if x.Name == "str" && len(x.Args) > 0 {
			return keyName(x.Args[0])
		}
		return x.Name
	}
	return ""
}

func (c *checker) mapKey(m *mapState, key checked.Expr) checked.Expr {
	if key = c.show(key); isInvalid(key) || !c.requireShape(m, keyed, key.Span()) {
		return invalid
	}
	if key.Type().Size == 0 {
		return c.wrong(key.Span(), "A map's key cannot be empty")
	}
	if !c.widen(&m.key, c.stored(key.Type())) {
		if c.leftOut { // Its value may still give the map a type.
			return zero(m.key.t, key.Span())
		}
		return c.wrong(key.Span(), "Argument mismatch for %s: trying to access with arguments: '%s' when map expects arguments: '%s'", m.Name, key.Type(), m.key.t)
	}
	return c.convert(terminated(key), m.key.t)
}

// stored returns the type under which a map keeps values of t. At the prompt, it leaves room for later entries.
func (c *checker) stored(t *types.Type) *types.Type {
	if !c.options.Interactive {
		return t
	}
	switch t.Kind {
	case types.Int:
		if t.Float {
			return t
		}
		if isNatural(t) {
			return naturals[len(naturals)-1]
		}
		return resized(t, 8, t.Signed || t.Size < 8 && t.Enum == nil)
	case types.String:
		return types.StringOf(max(t.Size, c.config.MaxStrlen))
	case types.Tuple, types.Record:
		fields := slices.Clone(t.Fields())
		for i := range fields {
			fields[i].Type = c.stored(fields[i].Type)
		}
		return withFields(t, fields)
	}
	return t
}

// valueType returns the type of a map's values, or nil after reporting that nothing gives it one.
func (c *checker) valueType(m *mapState, at diag.Span) *types.Type {
	t := c.typeIn(&m.value)
	if t == nil {
		c.awaited = append(c.awaited, &m.value)
	}
	switch {
	case t != nil, c.partial:
	case !m.written:
		c.unknown(at, "Undefined map: "+m.Name, m.Name, func() []string { return slices.Collect(maps.Keys(c.maps)) })
	case !c.failed():
		c.errorf(at, "The type of %s cannot be inferred", m.Name)
	}
	return t
}

// readType returns the type that reading a map gives, or nil.
func (c *checker) readType(m *mapState, at diag.Span) *types.Type {
	t := c.valueType(m, at)
	c.note(m, &m.ReadBack)
	switch {
	case t == nil || t.Kind != types.Aggregate:
		return t
	case t.Aggregation.Function.IsNumber():
		return types.Integer(8, t.Signed)
	}
	c.errorf(at, "The %s in %s cannot be read by a script", t, m.Name).Hintf("print(%s) shows the whole map", m.Name)
	return nil
}

func (c *checker) readEntry(e entry) checked.Expr {
	t := c.readType(e.mapState, e.at)
	if t == nil {
		return invalid
	}
	return &checked.MapGet{Typed: typed(t, e.at), Map: e.Map, Key: e.keyExpr}
}

func (c *checker) markWritten(m *mapState, at diag.Span) {
	c.last.uses[m] |= stores
	if !m.written {
		m.written = true
		if m.value.used {
			c.markStale(at)
		}
	}
}

// aggregation is a call such as sum(x), on its way to the map that it is assigned to.
type aggregation struct {
	checked.Typed
	input checked.Expr
}

func (c *checker) storeEntry(e entry, x checked.Expr, at diag.Span) []checked.Stmt {
	if b, ok := x.(*checked.Block); ok && b.T.Kind == types.Aggregate {
		return append(b.Stmts, c.storeEntry(e, b.Result, at)...)
	}
	if !c.widenValue(e.mapState, x, at) {
		return nil
	}
	if a, ok := x.(*aggregation); ok {
		s := &checked.Aggregate{Placed: placed(at), Map: e.Map, Key: e.keyExpr}
		if a.input != nil {
			s.X = c.convert(a.input, types.Integer(8, e.value.t.Signed))
			if sample, _ := constantOf(a.input); a.T.Aggregation.Function == types.Sum && a.T.Signed && int64(sample) < 0 {
				c.note(e.mapState, &e.Subtracts)
			}
		}
		return []checked.Stmt{s}
	}
	c.checkSign(x, e.value.t)
	c.note(e.mapState, &e.Assigned)
	return []checked.Stmt{&checked.MapSet{Placed: placed(at), Map: e.Map, Key: e.keyExpr, X: c.convert(x, e.value.t)}}
}

func (c *checker) widenValue(m *mapState, x checked.Expr, at diag.Span) bool {
	t := x.Type()
	switch {
	case isInvalid(x):
	case t.Size == 0 && t.Kind != types.Aggregate:
		c.errorf(at, "Value '%s' cannot be assigned to a map", t)
	case c.widen(&m.value, c.stored(t)):
		return true
	case t.Kind == types.Aggregate && t.Aggregation.Function == m.value.t.Aggregation.Function:
		c.errorf(at, "Every %s() that is assigned to %s must have the same parameters", t.Aggregation.Function, m.Name)
	default:
		c.errorf(at, "Type mismatch for %s: trying to assign value of type '%s' when map already has a type '%s'", m.Name, t, m.value.t)
	}
	return false
}

// finishMaps freezes the maps that have types, and forgets those that only dead code names.
func (c *checker) finishMaps() []*checked.Map {
	var finished []*checked.Map
	c.mapOrder = slices.DeleteFunc(c.mapOrder, func(m *mapState) bool {
		switch {
		case m.frozen:
		case !m.needed && (m.key.assumed || m.value.assumed): // The file, when it comes, will give it its types.
			c.forgetMap(m)
			return true
		case m.value.t != nil && (m.shape == scalar || m.key.t != nil):
			c.freezeMap(m)
			delete(c.unassigned, m.Name)
		case m.Storage != "" && c.options.Interactive:
			c.unassigned[m.Name] = m.Map
			c.forgetMap(m)
			return true
		default:
			if m.Storage != "" && !c.failed() {
				c.warnf(m.Span, "Unused map: %s", m.Name)
			}
			c.forgetMap(m)
			return true
		}
		finished = append(finished, m.Map)
		return false
	})
	return finished
}

func (c *checker) forgetMap(m *mapState) {
	delete(c.maps, m.Name)
	delete(c.last.uses, m)
}

func (c *checker) freezeMap(m *mapState) {
	m.Key, m.Value = m.key.t, m.value.t
	if c.options.Interactive { // a later entry may
		m.ReadBack = true
	}
	m.frozen, m.key.fixed, m.value.fixed, m.key.used, m.value.used = true, true, true, true, true
}
