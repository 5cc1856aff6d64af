package tests

// A generator of programs in four languages, which knows the value of each variable at each place where they stop.

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

type language int

const (
	langC language = iota
	langCPlusPlus
	langRust
	langGo
)

// A sourceType is one that a variable can have.
type sourceType struct {
	name string
	// isPlain is set if copying its bytes copies it.
	isPlain, isInteger, isPointer bool
	// value returns an expression, and what sonde's JSON should have for it. Numbers are strings there.
	value func() (source string, truth any)
}

type variable struct {
	// list is args, locals, globals or results.
	list, name string
	of         sourceType
	truth      any
}

// reading is how a script has the value. A class that C++ passes by its address is a pointer there.
func (v variable) reading(in language) string {
	stars := map[bool]string{true: "*"}
	return stars[v.of.isPointer] + stars[in == langCPlusPlus && v.list == "args" && !v.of.isPlain] + v.list + "." + v.name
}

// A stop is a line that gdb and sonde both look at, or a function's return, which only sonde can.
type stop struct {
	line      int
	function  string
	variables []variable
}

type program struct {
	*rand.Rand
	language language
	// header has the declarations, code the functions that stop, and others what those must not see into.
	header, code, others, calls strings.Builder
	names                       int
	globals                     []variable
	stops                       []stop
}

// in picks the spelling of the program's language. One that is empty is the one before it.
func (p *program) in(spellings ...string) string {
	i := int(p.language)
	for i > 0 && spellings[i] == "" {
		i--
	}
	return spellings[i]
}

func (p *program) fresh(prefix string) string {
	p.names++
	return fmt.Sprint(prefix, p.names)
}

func (p *program) integer(bits int, signed bool) sourceType {
	u := map[bool]string{false: "u"}[signed]
	name := fmt.Sprintf(p.in("%[1]sint%[2]d_t", "", map[bool]string{false: "u", true: "i"}[signed]+"%[2]d", "%[1]sint%[2]d"), u, bits)
	return sourceType{name: name, isPlain: true, isInteger: true, value: func() (string, any) {
		n := p.Int64() >> (64 - bits + p.IntN(bits-2))
		if signed && p.IntN(2) == 0 {
			n = -n
		}
		return fmt.Sprintf(p.in("(%[1]s)%[2]d", "", "(%[2]d%[1]s)", "%[1]s(%[2]d)"), name, n), fmt.Sprint(n)
	}}
}

func (p *program) boolean() sourceType {
	return sourceType{name: "bool", isPlain: true, value: func() (string, any) { b := fmt.Sprint(p.IntN(2) == 0); return b, b }}
}

func (p *program) scalar() sourceType {
	switch p.IntN(8) {
	case 0:
		return p.boolean()
	case 1:
		name := strings.Fields(p.in("float double", "", "f32 f64", "float32 float64"))[p.IntN(2)]
		return sourceType{name: name, isPlain: true, value: func() (string, any) {
			n := strconv.FormatFloat(float64(p.IntN(4000)-1000)/2+0.25, 'f', -1, 64)
			return n, n
		}}
	}
	return p.integer(8<<p.IntN(4), p.IntN(2) == 0)
}

func (p *program) text() sourceType {
	if p.language == langC {
		return p.scalar()
	}
	kind := p.IntN(2)
	name := [2]string{p.in("", "std::string", "String", "string"), p.in("", "std::string_view", "&'static str", "string")}[kind]
	return sourceType{name: name, isPlain: kind == 1, value: func() (string, any) {
		s := strings.Repeat(fmt.Sprint("é", 10+p.IntN(90)), p.IntN(8)) // Each library has short strings, and long ones.
		return fmt.Sprintf(p.in("", name+"(%q)", [2]string{"String::from(%q)", "%q"}[kind], "%q"), s), s
	}}
}

func valuesOf(of sourceType, count int) (sources string, truths []any) {
	truths = []any{}
	for i := range count {
		source, truth := of.value()
		sources, truths = sources+map[bool]string{true: ", "}[i > 0]+source, append(truths, truth)
	}
	return sources, truths
}

func (p *program) list(of sourceType) sourceType {
	if p.language == langC || of.name == "bool" && p.language == langCPlusPlus { // That vector packs its bits.
		return of
	}
	kind := p.IntN(3)
	name := fmt.Sprintf(p.in("", "std::vector<%s>", [3]string{"Vec<%s>", "Box<[%s]>", "&'static [%s]"}[kind], "[]%s"), of.name)
	return sourceType{name: name, value: func() (string, any) {
		sources, truths := valuesOf(of, p.IntN(4))
		return fmt.Sprintf(p.in("", name+"{%s}", [3]string{"vec![%s]", "vec![%s].into_boxed_slice()", "&*vec![%s].leak()"}[kind], name+"{%s}"), sources), truths
	}}
}

func (p *program) array(of sourceType) sourceType {
	length, name := 1+p.IntN(3), p.fresh("A")
	if of.name == "int8_t" || of.name == "uint8_t" { // It would be a string.
		return of
	}
	fmt.Fprintf(&p.header, p.in("typedef %[2]s %[1]s[%[3]d];\n", "", "type %[1]s = [%[2]s; %[3]d];\n", "type %[1]s [%[3]d]%[2]s\n"), name, of.name, length)
	return sourceType{name: name, isPlain: of.isPlain, value: func() (string, any) {
		sources, truths := valuesOf(of, length)
		return fmt.Sprintf(p.in("{%s}", "", "[%s]", name+"{%s}"), sources), truths
	}}
}

func (p *program) record(depth int) sourceType {
	t := sourceType{name: p.fresh("S"), isPlain: true}
	var members []variable
	var body string
	for range 1 + p.IntN(4) {
		m := variable{name: p.fresh("m"), of: p.anyType(depth - 1)}
		if p.IntN(8) == 0 {
			m.of = p.array(m.of)
		}
		members, t.isPlain = append(members, m), t.isPlain && m.of.isPlain
		body += fmt.Sprintf(p.in("%[2]s %[1]s; ", "", "%[1]s: %[2]s, ", "%[1]s %[2]s; "), m.name, m.of.name)
	}
	derived := map[bool]string{true: "#[derive(Clone, Copy)] "}[t.isPlain]
	fmt.Fprintf(&p.header, p.in("typedef struct %[1]s { %[2]s} %[1]s;\n", "", derived+"struct %[1]s { %[2]s}\n", "type %[1]s struct { %[2]s}\n"), t.name, body)
	t.value = func() (string, any) {
		var sources []string
		truths := map[string]any{}
		for _, m := range members {
			source, truth := m.of.value()
			sources, truths[m.name] = append(sources, p.in("", "", m.name+": ", m.name+": ")+source), truth
		}
		return p.in("", t.name, t.name, t.name) + "{" + strings.Join(sources, ", ") + "}", truths
	}
	return t
}

// choice is an enum in C, an optional in C++, any enum in Rust, and an interface in Go.
func (p *program) choice(of sourceType) sourceType {
	t := sourceType{name: p.fresh("E"), isPlain: of.isPlain}
	var variants []func(source string, truth any) (string, any)
	add := func(format string, shown func(truth any) any) {
		variants = append(variants, func(source string, truth any) (string, any) {
			return strings.ReplaceAll(format, "%s", source), shown(truth)
		})
	}
	fixed := func(name string) func(any) any { return func(any) any { return name } }
	under := func(name string) func(any) any { return func(truth any) any { return map[string]any{name: truth} } }
	switch kind := p.IntN(3); {
	case p.language == langC:
		fmt.Fprintf(&p.header, "typedef enum { %[1]s_A = -2, %[1]s_B = 700 } %[1]s;\n", t.name)
		add(t.name+"_A", fixed("-2"))
		add(t.name+"_B", fixed("700"))
	case p.language == langCPlusPlus:
		t.name = "std::optional<" + of.name + ">"
		add(t.name+"()", fixed("nullopt"))
		add(t.name+"(std::in_place, %s)", func(truth any) any { return truth })
	case p.language == langGo:
		fmt.Fprintf(&p.header, "type %s struct{ v %s }\nfunc (%[1]s) Error() string { return \"\" }\n", t.name, of.name)
		add("nil", fixed("nil"))
		add(t.name+"{%s}", fixed("main."+t.name))
		add("&"+t.name+"{%s}", fixed("*main."+t.name))
		t.name = [3]string{"error", "error", "interface{}"}[kind]
	case kind == 0:
		t.name = "Option<" + of.name + ">"
		add("None", fixed("None"))
		add("Some(%s)", under("Some"))
	case kind == 1:
		t.name = "Result<" + of.name + ", i16>"
		add("Err(-3)", func(any) any { return map[string]any{"Err": "-3"} })
		add("Ok(%s)", under("Ok"))
	default:
		fmt.Fprintf(&p.header, "%senum %s { Unit, Pair(u8, %s), Named { v: %[3]s } }\n", map[bool]string{true: "#[derive(Clone, Copy)] "}[t.isPlain], t.name, of.name)
		add(t.name+"::Unit", fixed("Unit"))
		add(t.name+"::Pair(9, %s)", func(truth any) any { return map[string]any{"Pair": []any{"9", truth}} })
		add(t.name+"::Named { v: %s }", func(truth any) any { return map[string]any{"Named": map[string]any{"v": truth}} })
	}
	t.value = func() (string, any) { return variants[p.IntN(len(variants))](of.value()) }
	return t
}

// pointer is only for whole variables, which are compared by what they point to.
func (p *program) pointer(of sourceType) sourceType {
	name, format := "const "+of.name+" *", "memcpy(malloc(sizeof("+of.name+")), ("+of.name+"[]){%s}, sizeof("+of.name+"))"
	switch kind := p.IntN(2); p.language {
	case langCPlusPlus:
		owner := [2]string{"unique", "shared"}[kind]
		name, format = "std::"+owner+"_ptr<"+of.name+">", "std::make_"+owner+"<"+of.name+">(%s)"
	case langRust:
		name, format = [2]string{"Box<" + of.name + ">", "&'static " + of.name}[kind], [2]string{"Box::new(%s)", "&*Box::leak(Box::new(%s))"}[kind]
	case langGo:
		name, format = "*"+of.name, "&[]"+of.name+"{%s}[0]"
	}
	return sourceType{name: name, isPointer: true, value: func() (string, any) {
		source, truth := of.value()
		return fmt.Sprintf(format, source), truth
	}}
}

func (p *program) anyType(depth int) sourceType {
	switch kind := p.IntN(12); {
	case kind < 2:
		return p.text()
	case depth == 0 || kind < 7:
		return p.scalar()
	case kind < 10:
		return p.record(depth)
	case kind == 10:
		return p.choice(p.anyType(depth - 1))
	}
	return p.list(p.anyType(depth - 1))
}

func (p *program) variableType() sourceType {
	t := p.anyType(2)
	if p.IntN(8) == 0 {
		return p.pointer(t)
	}
	return t
}

// hidden returns a call whose result the compiler cannot know.
func (p *program) hidden(t sourceType) (string, any) {
	name := p.fresh("make")
	source, truth := t.value()
	if p.language <= langCPlusPlus {
		fmt.Fprintf(&p.header, "%s %s(void);\n", t.name, name)
	}
	fmt.Fprintf(&p.others, p.in("%[2]s %[1]s(void) { %[2]s v = %[3]s; return v; }\n", "", "#[inline(never)] fn %[1]s() -> %[2]s { hide(%[3]s) }\n", "//go:noinline\nfunc %[1]s() %[2]s { return %[3]s }\n"), name, t.name, source)
	return name + "()", truth
}

// computed returns a formula over an integer, which an optimiser may describe and never work out.
func (p *program) computed(from variable) (sourceType, string, any) {
	t, n := p.integer(64, false), uint64(1+p.IntN(30))
	widened := p.in("(%[1]s)%[2]s %[3]s %[4]d", "", "(%[2]s as %[1]s) %[3]s %[4]d", "%[1]s(%[2]s) %[3]s %[4]d")
	signed, _ := strconv.ParseInt(from.truth.(string), 10, 64)
	x, err := strconv.ParseUint(from.truth.(string), 10, 64)
	if err != nil {
		x = uint64(signed)
	}
	if p.IntN(4) == 0 {
		op, limit := p.IntN(6), uint64(p.IntN(100))
		holds := [...]bool{x < limit, x <= limit, x > limit, x >= limit, x == limit, x != limit}[op]
		return p.boolean(), fmt.Sprintf(widened, t.name, from.name, strings.Fields("< <= > >= == !=")[op], limit), fmt.Sprint(holds)
	}
	results := map[string]uint64{"+": x + n, "-": x - n, "*": x * n, "/": x / n, "%": x % n, "^": x ^ n, "&": x & n, ">>": x >> n, "<<": x << n}
	op := slices.Sorted(maps.Keys(results))[p.IntN(len(results))]
	return t, fmt.Sprintf(widened, t.name, from.name, op, n), fmt.Sprint(results[op])
}

func (p *program) line(format string, args ...any) int {
	fmt.Fprintf(&p.code, format+"\n", args...)
	return strings.Count(p.code.String(), "\n")
}

// use has the function need a variable, by its address or by its value.
func (p *program) use(v variable) {
	if !v.of.isPlain && p.language != langGo || p.IntN(3) == 0 {
		p.line(p.in("keep(&%s);", "", "", "keep(uintptr(unsafe.Pointer(&%s)))"), v.name)
		return
	}
	name := p.fresh("take")
	if p.language <= langCPlusPlus {
		fmt.Fprintf(&p.header, "void %s(%s);\n", name, v.of.name)
	}
	fmt.Fprintf(&p.others, p.in("void %s(%s v) {}\n", "", "#[inline(never)] fn %s(v: %s) { keep(&v) }\n", "//go:noinline\nfunc %s(v %s) {}\n"), name, v.of.name)
	p.line("%s(%s);", name, v.name)
}

func (p *program) declare(scope []variable, name string) variable {
	v, source := variable{list: "locals", name: name, of: p.variableType()}, ""
	switch from, kind := scope[p.IntN(len(scope))], p.IntN(5); {
	case kind < 3 && from.of.isInteger && from.name != name:
		v.of, source, v.truth = p.computed(from)
	case kind == 3:
		source, v.truth = v.of.value()
	default:
		source, v.truth = p.hidden(v.of)
	}
	p.line(p.in("%[2]s %[1]s = %[3]s;", "", "let mut %[1]s: %[2]s = %[3]s;", "var %[1]s %[2]s = %[3]s; _ = %[1]s"), name, v.of.name, source)
	return v
}

// block writes statements. It returns the variables around it, with the values that it leaves in them.
func (p *program) block(outer []variable, depth int) []variable {
	scope := slices.Clone(outer)
	for range 4 + p.IntN(6) {
		switch i, kind := p.IntN(len(scope)), p.IntN(12); {
		case kind < 4:
			scope = append(scope, p.declare(scope, p.fresh("v")))
		case kind == 4 && (scope[i].of.isPlain || p.language == langGo):
			var source string
			source, scope[i].truth = p.hidden(scope[i].of)
			p.line("%s = %s;", scope[i].name, source)
		case kind == 5 && depth > 0:
			branch := p.in("if (yes()) {", "", "if yes() != 0 {", "")
			loop := p.in("for (int i = yes(); i < 2; i++) {", "", "for _ in yes()..2 {", "for i := yes(); i < 2; i++ {")
			p.line("%s", [2]string{branch, loop}[p.IntN(2)])
			inner, hidden := slices.Clone(scope), scope[i]
			hides := hidden.list == "locals" && p.IntN(2) == 0
			if hides {
				inner[i] = p.declare(scope, hidden.name)
			}
			if scope = p.block(inner, depth-1); hides {
				scope[i] = hidden
			}
			p.line("}")
		case kind < 8:
			p.stopWith(scope)
		default:
			p.use(scope[i])
		}
	}
	p.stopWith(scope)
	for _, v := range scope {
		if p.IntN(2) == 0 {
			p.use(v)
		}
	}
	return scope[:len(outer)]
}

func (p *program) stopWith(scope []variable) {
	p.stops = append(p.stops, stop{line: p.line("stop(%d);", len(p.stops)), variables: append(slices.Clone(scope), p.globals[p.IntN(len(p.globals))])})
}

func (p *program) function() {
	name, isInlined := p.fresh("f"), p.language != langGo && p.IntN(4) == 0
	var given, results []variable
	var declared, passed, resultTypes, returned []string
	for range 1 + p.IntN(7) {
		v, source := variable{list: "args", name: p.fresh("p"), of: p.variableType()}, ""
		source, v.truth = p.hidden(v.of)
		given, passed = append(given, v), append(passed, source)
		declared = append(declared, fmt.Sprintf(p.in("%[2]s %[1]s", "", "mut %[1]s: %[2]s", "%[1]s %[2]s"), v.name, v.of.name))
	}
	for i, areNamed := 0, p.IntN(2) == 0; p.language == langGo && i < p.IntN(8); i++ {
		v, source, label := variable{list: "results", name: strconv.Itoa(i), of: p.variableType()}, "", ""
		if source, v.truth = p.hidden(v.of); areNamed {
			label = p.fresh("r")
			v.name = [2]string{v.name, label}[p.IntN(2)]
		}
		results, resultTypes, returned = append(results, v), append(resultTypes, label+" "+v.of.name), append(returned, source)
	}
	head := p.in("__attribute__((noinline)) void", "", "#[inline(never)] fn", "//go:noinline\nfunc")
	if isInlined {
		head = p.in("static inline void", "", "#[inline] fn", "")
	}
	p.line("%s %s(%s) %s{", head, name, strings.Join(declared, ", "), map[bool]string{true: "(" + strings.Join(resultTypes, ", ") + ") "}[results != nil])
	p.block(given, 2)
	p.line("stop(-1); return %s;\n}", strings.Join(returned, ", "))
	fmt.Fprintf(&p.calls, "%s(%s);\n", name, strings.Join(passed, ", "))
	if !isInlined {
		// What a pointer leads to is read at the return, by when an owner has freed it.
		given = slices.DeleteFunc(given, func(v variable) bool { return v.of.isPointer && p.language == langCPlusPlus })
		p.stops = append(p.stops, stop{function: p.in("", "cpp:", "program::", "main.") + name, variables: append(given, results...)})
	}
}

func (p *program) global() {
	v := variable{list: "globals", name: p.fresh("g"), of: p.anyType(2)}
	for p.language == langRust && !v.of.isPlain {
		v.of = p.anyType(2)
	}
	var source string
	source, v.truth = v.of.value()
	p.globals = append(p.globals, v)
	fmt.Fprintf(&p.header, p.in("extern %[2]s %[1]s;\n", "", "static mut %[1]s: %[2]s = %[3]s;\n", "var %[1]s %[2]s = %[3]s\n"), v.name, v.of.name, source)
	if p.language <= langCPlusPlus {
		fmt.Fprintf(&p.others, "%s %s = %s;\n", v.of.name, v.name, source)
	}
	fmt.Fprintf(&p.calls, p.in("keep(&%s);\n", "", "unsafe { keep(&%s); }\n", "keep(uintptr(unsafe.Pointer(&%s)))\n"), v.name)
}

// sources returns the files of a program with so many functions. Its stops are all in the first.
func (p *program) sources(functions int) (first string, files map[string]string) {
	p.line("%s", p.in(`#include "header.h"`, "", "#![allow(warnings)]", `package main; import "unsafe"`))
	for range 5 {
		p.global()
	}
	for range functions {
		p.function()
	}
	p.line("%s {\n%s", p.in("int main(void)", "", "fn main()", "func main()"), &p.calls)
	p.stopWith(nil)
	p.line("stop(-1); }")
	first = p.in("program.c", "program.cc", "program.rs", "program.go")
	switch p.language {
	case langRust:
		return first, map[string]string{first: p.code.String() + p.header.String() + p.others.String() + `
fn hide<T>(v: T) -> T { let copy = unsafe { std::ptr::read_volatile(&v) }; std::mem::forget(v); copy }
#[inline(never)] fn keep<T>(v: &T) { unsafe { std::arch::asm!("/* {0} */", in(reg) v as *const T) } }
#[inline(never)] fn stop(n: i32) { keep(&n) }
#[inline(never)] fn yes() -> i32 { hide(1) }
`}
	case langGo:
		return first, map[string]string{first: p.code.String() + p.header.String() + p.others.String() +
			"//go:noinline\nfunc keep(uintptr) {}\n//go:noinline\nfunc stop(int) {}\n//go:noinline\nfunc yes() int { return 1 }\n"}
	}
	included := "stdbool.h stdint.h stdlib.h string.h" + p.in("", " memory optional string string_view vector", "", "")
	return first, map[string]string{
		first:      p.code.String(),
		"header.h": "#include <" + strings.ReplaceAll(included, " ", ">\n#include <") + ">\nvoid keep(const void *), stop(int);\nint yes(void);\n" + p.header.String(),
		strings.Replace(first, "program", "others", 1): `#include "header.h"` + "\nvoid keep(const void *p) {}\nvoid stop(int n) {}\nint yes(void) { return 1; }\n" + p.others.String(),
	}
}
