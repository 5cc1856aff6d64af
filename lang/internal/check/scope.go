package check

import (
	"maps"
	"slices"
	"strings"

	"sonde/lang/checked"
	"sonde/lang/config"
	"sonde/lang/diag"
	"sonde/lang/internal/cdecl"
	"sonde/lang/internal/literal"
	"sonde/lang/internal/syntax"
)

// Scope is what the units so far have declared. Checking a later unit does not change it.
type Scope struct {
	config   *config.Config
	macros   map[string][]*macro
	maps     map[string]*mapState
	mapOrder []*mapState
	texts    []string
	textIDs  map[string]int
	imported map[string]bool
	last     *Entry
	// inFiles has the last unit's blocks on user probes, for Late.
	inFiles []block

	// unassigned has the maps that entries at the prompt have declared, for a later one to give a type.
	unassigned map[string]*checked.Map

	cSources []diag.Span
	cDecls   *cdecl.Declarations // nil without any C
}

func (s *Scope) extend() *Scope {
	if s == nil {
		return &Scope{
			config: config.Default(), macros: map[string][]*macro{}, maps: map[string]*mapState{}, imported: map[string]bool{},
			textIDs: map[string]int{}, unassigned: map[string]*checked.Map{}, last: newEntry(),
		}
	}
	return &Scope{
		config: s.config, macros: maps.Clone(s.macros), maps: maps.Clone(s.maps), mapOrder: slices.Clone(s.mapOrder),
		texts: slices.Clone(s.texts), imported: maps.Clone(s.imported), cSources: slices.Clone(s.cSources), cDecls: s.cDecls,
		textIDs: maps.Clone(s.textIDs), unassigned: maps.Clone(s.unassigned), last: newEntry(),
	}
}

// Without returns the scope less one map, whose name is then free again.
func (s *Scope) Without(mapName string) *Scope {
	next := s.extend()
	delete(next.maps, mapName)
	next.mapOrder = slices.DeleteFunc(next.mapOrder, func(m *mapState) bool { return m.Name == mapName })
	return next
}

// text returns the index of a text that values refer to.
func (s *Scope) text(text string) uint64 {
	i, known := s.textIDs[text]
	if !known {
		i, s.texts = len(s.texts), append(s.texts, text)
		s.textIDs[text] = i
	}
	return uint64(i)
}

// declare reads a unit's files, and takes in everything but the bodies of its blocks.
func (c *checker) declare(file *diag.File, first bool) {
	script := c.parseUnit(file)
	if c.lacking = script.Lacking; c.lacking {
		return
	}
	c.env = fileEnv(file)
	knownC := len(c.cSources)
	c.configure(script)
	for _, s := range c.withImports(script, 0) {
		c.env = fileEnv(s.File)
		for _, item := range s.Items {
			c.declareItem(item, s == script)
		}
	}
	if (first || len(c.cSources) > knownC) && !c.lacking {
		c.compileC()
	}
	if !c.lacking {
		c.readAttachPoints()
	}
	if len(c.blocks) == 0 && !c.options.Interactive && !c.failed() {
		c.errorf(diag.Span{}, "No probes to attach")
	}
}

func (c *checker) parseUnit(file *diag.File) (script *syntax.Script) {
	if c.options.Interactive {
		script, c.found, _ = syntax.ParseEntry(file)
	} else {
		script, c.found = syntax.ParsePart(file, &c.parsed)
	}
	return script
}

func (c *checker) declareItem(item syntax.Item, inMainFile bool) {
	switch item := item.(type) {
	case *syntax.Config:
		if !inMainFile {
			c.errorf(c.span(item), "An imported script cannot have a config block")
		}
	case *syntax.CText:
		c.cSources = append(c.cSources, c.span(item))
	case *syntax.MapDecl:
		c.declareMap(item)
	case *syntax.Macro:
		c.declareMacro(item)
	case *syntax.Probe:
		c.blocks = append(c.blocks, &block{file: c.file, Probe: item})
	case *syntax.Block:
		c.blocks = append(c.blocks, entryBlock(c.file, item))
	}
}

func (c *checker) compileC() {
	o := c.options
	decls, errs := cdecl.Parse(c.cSources, cdecl.Options{System: o.System, LookupEnv: o.LookupEnv, IncludeDirs: o.IncludeDirs, Includes: o.Includes})
	c.cDecls, c.lacking = decls, len(errs.Only(diag.Error)) > 0
	for _, err := range errs {
		c.report(err)
	}
}

func (c *checker) lookupEnv(name string) (string, bool) {
	if c.options.LookupEnv == nil {
		return "", false
	}
	return c.options.LookupEnv(name)
}

// retiredSettings are those of older bpftrace releases that no longer mean anything.
var retiredSettings = []string{"symbol_source", "max_type_res_iterations", "max_ast_nodes", "unstable_macro", "unstable_map_decl", "unstable_addr"}

func (c *checker) configure(script *syntax.Script) {
	own, seen := *c.config, false // Earlier units keep theirs.
	c.config = &own
	for _, item := range script.Items {
		block, ok := item.(*syntax.Config)
		switch {
		case !ok:
			continue
		case seen:
			c.errorf(c.span(block), "A script can have only one config block")
		}
		seen = true
		for _, line := range block.Settings {
			c.applySetting(line)
		}
	}
	if err := c.config.ApplyEnvironment(c.lookupEnv); err != nil {
		c.errorf(diag.Span{}, "%v", err)
	}
}

func (c *checker) applySetting(line *syntax.Setting) {
	setting, ok := config.Find(line.Name)
	if !ok {
		if !slices.Contains(retiredSettings, strings.TrimPrefix(strings.ToLower(line.Name), "bpftrace_")) {
			c.unknown(c.span(line), "Unrecognized config variable: "+line.Name, line.Name, settingNames)
		}
		return
	}
	var err error
	value := line.Value
	if value[0] == '"' {
		value, err = literal.String(value)
	}
	if err == nil {
		err = setting.Set(c.config, value)
	}
	if err != nil {
		c.errorf(c.span(line), "%v", err)
	}
}

func settingNames() []string {
	var names []string
	for _, s := range config.Settings() {
		names = append(names, s.Name)
	}
	return names
}

// allowUnstable applies the setting that guards a feature.
func (c *checker) allowUnstable(at diag.Span, feature, setting string, value config.Strictness) {
	switch value {
	case config.Error:
		c.errorf(at, "%s is an unstable feature, and is turned off", feature).Hintf("set %s=enable", setting)
	case config.Warn:
		d := diag.Warnf(diag.Span{}, "Script is using an unstable feature: %s. To prevent this warning, set %s=enable", feature, setting)
		c.report(d)
	}
}

func (c *checker) rejectUnknownOptions() {
	if c.options.Interactive || c.failed() {
		return
	}
	var known []string
	for _, option := range c.named {
		known = append(known, "--"+option.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(c.options.Named)) {
		if name != "help" && !slices.ContainsFunc(c.named, func(o checked.Option) bool { return o.Name == name }) {
			c.errorf(diag.Span{}, "unexpected program command line options: --%s", name).Suggest("--"+name, known)
		}
	}
}
