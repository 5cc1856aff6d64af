package cdecl

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"modernc.org/cc/v4"
)

// maxMacroTokens bounds what one macro may come to once those that it names are expanded in turn.
const maxMacroTokens = 10_000

// Macro returns the text that a #define without parameters stands for. It may name other macros,
// but never leads back to itself. A macro that is defined as its own name, as is the custom
// beside an enumerator, does not count. The error is for one that cannot be expanded.
//
// As in bpftrace, each macro that a script's macro names is an expression of its own.
// Where that has no meaning, in a header's macro or with parameters, C's rules apply.
func (d *Declarations) Macro(name string) (text string, ok bool, err error) {
	if d == nil {
		return "", false, nil
	}
	m := d.ast.Macros[name]
	if m == nil || m.IsFnLike || spell(m.ReplacementList()) == name {
		return "", false, nil
	}
	reach := reach{macros: d.ast.Macros, sizes: map[string]int{}}
	size := reach.measure(name)
	switch {
	case reach.cyclic:
		return "", true, fmt.Errorf("macro %s is defined in terms of itself", name)
	case size > maxMacroTokens:
		return "", true, fmt.Errorf("macro %s expands to more than the limit of %d tokens", name, maxMacroTokens)
	case !reach.parameters && strings.Contains(m.Position().Filename, pieceMark):
		return asScript(spell(m.ReplacementList())), true, nil
	}
	needed := maps.Keys(reach.sizes)
	if reach.pastes { // It may make any name.
		needed = maps.Keys(d.ast.Macros)
	}
	if text, err = d.expand(name, slices.Collect(needed)); err != nil {
		return "", true, fmt.Errorf("cannot expand macro %s", name)
	}
	// In a script -1 is one byte wide, and (void *)-1 would be 0xff.
	return asScript(regexp.MustCompile(`\*\s*\)\s*-`).ReplaceAllString(text, "*)(int64)-")), true, nil
}

// reach walks the macros that one leads to.
type reach struct {
	macros map[string]*cc.Macro
	sizes  map[string]int // in tokens; -1 while it is being measured

	cyclic, parameters, pastes bool
}

// measure returns the number of tokens that a name expands to.
func (r *reach) measure(name string) int {
	m := r.macros[name]
	if m == nil || spell(m.ReplacementList()) == name {
		return 1
	}
	if size, seen := r.sizes[name]; seen {
		r.cyclic = r.cyclic || size < 0 && !m.IsFnLike
		return max(size, 1)
	}
	r.sizes[name] = -1
	r.parameters = r.parameters || m.IsFnLike
	size := 1
	for _, token := range m.ReplacementList() {
		r.pastes = r.pastes || token.SrcStr() == "##"
		size = min(size+r.measure(token.SrcStr()), maxMacroTokens+1)
	}
	r.sizes[name] = size
	return size
}

// expand runs the preprocessor over name, with only some of the macros defined.
func (d *Declarations) expand(name string, defined []string) (string, error) {
	var in, out strings.Builder
	for _, each := range defined {
		m := d.ast.Macros[each]
		fmt.Fprintf(&in, "#define %s%s %s\n", each, parameters(m), spell(m.ReplacementList()))
	}
	err := guarded(func() error {
		return cc.Preprocess(newConfig(), []cc.Source{{Name: name, Value: in.String() + name + "\n"}}, &out)
	})
	return strings.TrimSpace(out.String()), err
}

func parameters(m *cc.Macro) string {
	if !m.IsFnLike {
		return ""
	}
	var names []string
	for _, p := range m.Params {
		names = append(names, p.SrcStr())
	}
	if m.VarArg >= 0 && !slices.Contains(names, "...") {
		if m.VarArg == len(names) {
			names = append(names, "")
		}
		names[m.VarArg] += "..."
	}
	return "(" + strings.Join(names, ",") + ")"
}

func spell(tokens []cc.Token) string {
	var text strings.Builder
	for _, token := range tokens {
		if len(token.Sep()) > 0 {
			text.WriteByte(' ')
		}
		text.Write(token.Src())
	}
	return strings.TrimSpace(text.String())
}

// asScript rewrites what C has and scripts lack: character constants, and strings side by side.
func asScript(text string) string {
	const str = `"(?:[^"\\]|\\.)*"`
	one := regexp.MustCompile(str)
	return regexp.MustCompile(str+`(?:\s*`+str+`)*|'(?:[^'\\]|\\.)+'`).ReplaceAllStringFunc(text, func(literal string) string {
		inner := literal[1 : len(literal)-1]
		if literal[0] == '"' {
			joined := ""
			for _, part := range one.FindAllString(literal, -1) {
				joined += part[1 : len(part)-1]
			}
			return `"` + joined + `"`
		}
		if octal, err := strconv.ParseUint(inner[1:], 8, 8); err == nil && inner[0] == '\\' {
			return strconv.FormatUint(octal, 10)
		}
		if char, _, tail, err := strconv.UnquoteChar(inner, '\''); err == nil && tail == "" {
			return strconv.Itoa(int(char))
		}
		return literal
	})
}
