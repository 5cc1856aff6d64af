package tests

// A generator of C and C++ functions with awkward parameters, and of calls whose values it knows.

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// A leaf is one number within an argument.
type leaf struct {
	// path is as in "p1.m2.0". access spells it in C, unless that cannot be done.
	path, access string
	value        uint64
	bits         int
	isFloat      bool
}

type cType struct {
	name string
	// isDoubtful is set if the debug information may not settle how it is passed.
	isDoubtful, isInteger bool
	// value returns an initialiser, and notes the leaves in it.
	value func(path, access string, leaves *[]leaf) string
}

type cFunction struct {
	name   string
	leaves []leaf
	// certain has the parameters that a probe at the entry must be able to read.
	certain []string
	lines   []int
}

type signatures struct {
	*rand.Rand
	build
	// types and callees are the source of the functions, and callers that of main and its variables.
	types, callees, variables, calls strings.Builder
	count                            int
	// onlyFloats is the type of every number in the aggregate that is being made.
	onlyFloats *cType
}

func oneOf[T any](g *signatures, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *signatures) fresh(prefix string) string {
	g.count++
	return fmt.Sprint(prefix, g.count)
}

func (g *signatures) integer(name string, bits int) cType {
	return cType{name: name, isInteger: true, value: func(path, access string, leaves *[]leaf) string {
		n := g.Uint64() >> (64 - bits)
		*leaves = append(*leaves, leaf{path: path, access: access, value: n, bits: bits})
		return fmt.Sprintf("(%s)%#xul", name, n)
	}}
}

func (g *signatures) float(name string, bits int) cType {
	return cType{name: name, value: func(path, access string, leaves *[]leaf) string {
		n := 1 + g.Uint64N(1000)
		*leaves = append(*leaves, leaf{path, access, n, bits, true})
		return fmt.Sprint(n)
	}}
}

// opaque is a type whose own value is not compared. It is there for the room that it takes.
func opaque(name, value string, isDoubtful bool) cType {
	return cType{name: name, isDoubtful: isDoubtful, value: func(string, string, *[]leaf) string { return value }}
}

func (g *signatures) scalar() cType {
	if g.onlyFloats != nil {
		return *g.onlyFloats
	}
	switch g.IntN(10) {
	case 0, 1:
		return oneOf(g, g.float("float", 32), g.float("double", 64))
	case 2:
		return g.rare()
	}
	return oneOf(g, g.integer("bool", 1), g.integer("signed char", 8), g.integer("unsigned short", 16), g.integer("int", 32),
		g.integer("unsigned", 32), g.integer("long", 64), g.integer("unsigned long", 64))
}

func (g *signatures) rare() cType {
	wide := cType{name: "__int128", isDoubtful: g.isClang(), value: func(path, _ string, leaves *[]leaf) string {
		halves := []uint64{g.Uint64(), g.Uint64()}
		for i := range 16 {
			*leaves = append(*leaves, leaf{path: fmt.Sprint(path, ".", i), value: halves[i/8] >> (8 * (i % 8)), bits: 8})
		}
		return fmt.Sprintf("(__int128)((unsigned __int128)%#xul << 64 | %#xul)", halves[1], halves[0])
	}}
	length := oneOf(g, 1, 2, 4, 4, 8)
	vector := g.sequence(g.integer("int", 32), length, "%s __attribute__((vector_size(4 * %d)))")
	vector.isDoubtful = length == 1 || length == 8
	choices := []cType{
		wide, vector, opaque("long double", "1", false), opaque("_Complex float", "1", false), opaque("_Complex double", "1", false),
		opaque("_Complex long double", "1", g.isClang()), opaque("_Complex int", "1", false),
	}
	switch {
	case g.isARM64():
		choices = append(choices, opaque(map[bool]string{false: "__fp16", true: "_Float16"}[g.isClang()], "1", false))
	case g.isClang():
		choices = append(choices, opaque("__float128", "1", true))
	default:
		choices = append(choices, opaque("__float128", "1", false), opaque("_Float16", "1", false))
	}
	if g.isCPlusPlus() {
		choices = append(choices, opaque("method", "0", false), opaque("member", "0", false), opaque("empty", "{}", false), opaque("decltype(nullptr)", "nullptr", g.isClang()))
	}
	return oneOf(g, choices...)
}

func (g *signatures) sequence(element cType, length int, declarator string) cType {
	name := g.fresh("sequence")
	fmt.Fprintf(&g.types, "typedef %s "+declarator+";\n", element.name, name, length)
	return cType{name: name, isDoubtful: element.isDoubtful, value: func(path, access string, leaves *[]leaf) string {
		var values []string
		for i := range length {
			values = append(values, element.value(fmt.Sprint(path, ".", i), fmt.Sprintf("%s[%d]", access, i), leaves))
		}
		return "{" + strings.Join(values, ", ") + "}"
	}}
}

func (g *signatures) aggregate(depth int, keyword string) cType {
	t := cType{name: g.fresh("aggregate")}
	var base, body string
	var members []func(path, access string, leaves *[]leaf) string
	attribute := oneOf(g, "", "", "", "", "", "", "", "__attribute__((packed))", "__attribute__((packed))", "__attribute__((aligned(16)))", "__attribute__((aligned(32)))")
	if g.isCPlusPlus() && keyword == "struct" && depth > 0 && g.IntN(5) == 0 {
		of := oneOf(g, g.aggregate(0, "struct"), opaque("empty", "{}", false))
		base, members, t.isDoubtful = ": "+of.name, append(members, of.value), of.isDoubtful
	}
	for range oneOf(g, 1, 1, 2, 2, 2, 3, 4) {
		name, of, width := g.fresh("m"), g.scalar(), ""
		switch kind := g.IntN(12); {
		case kind == 0:
			bits := 1 + g.IntN(20)
			of, width = g.integer("unsigned", bits), fmt.Sprint(" : ", bits)
		case kind == 1:
			of = g.sequence(of, 1+g.IntN(3), "%s[%d]")
		case kind < 4 && depth > 0:
			of = g.aggregate(depth-1, oneOf(g, "struct", "struct", "union"))
		}
		body += of.name + " " + name + width + "; "
		t.isDoubtful = t.isDoubtful || of.isDoubtful
		if keyword == "struct" || len(members) == 0 {
			members = append(members, func(path, access string, leaves *[]leaf) string {
				return of.value(path+"."+name, access+"."+name, leaves)
			})
		}
	}
	if keyword == "struct" && g.IntN(20) == 0 { // The debug information has no trace of this.
		body, t.isDoubtful = body+"int : 8; ", true
	}
	t.isDoubtful = t.isDoubtful || strings.Contains(attribute, "packed") && g.isClang()
	fmt.Fprintf(&g.types, "typedef %s %s %s %s { %s} %[3]s;\n", keyword, attribute, t.name, base, body)
	t.value = func(path, access string, leaves *[]leaf) string {
		var values []string
		for _, value := range members {
			values = append(values, value(path, access, leaves))
		}
		return "{" + strings.Join(values, ", ") + "}"
	}
	return t
}

// classes are passed in ways that their members do not show. keep stops the caller from leaving out a member that is not read.
const classes = `
struct empty {};
typedef void (empty::*method)();
typedef int empty::*member;
struct destroyed { long a, b; ~destroyed() { keep(this); } };
struct copied { long a, b; copied(long a, long b) : a(a), b(b) { keep(this); } copied(const copied &c) : a(c.a), b(c.b) { keep(this); } };
struct holder { destroyed inner[1]; };
struct defaulted { long a, b; ~defaulted() = default; };
struct assigned { long a, b; void operator=(const assigned &c) { a = c.a; } };
struct pinned { long a, b; pinned(long a, long b) : a(a), b(b) { keep(this); } pinned(const pinned &) = delete; };
struct movable { long a, b; movable(long a, long b) : a(a), b(b) { keep(this); } movable(movable &&) = default; };
struct dynamic { long a, b; dynamic(long a, long b) : a(a), b(b) { keep(this); } virtual void f(); };
struct shared : virtual empty { long a, b; shared(long a, long b) : a(a), b(b) { keep(this); } };
`

func (g *signatures) anyType() (t cType, isTemporary bool) {
	switch kind := g.IntN(10); {
	case kind == 4 && g.isARM64(): // Up to four of one kind go in vector registers.
		of := oneOf(g, g.float("float", 32), g.float("double", 64), opaque("long double", "1", false))
		g.onlyFloats = &of
		defer func() { g.onlyFloats = nil }()
		fallthrough
	case kind < 3:
		return g.aggregate(1, oneOf(g, "struct", "struct", "struct", "union")), false
	case kind == 3 && g.isCPlusPlus():
		name := oneOf(g, "destroyed", "copied", "holder", "defaulted", "assigned", "pinned", "movable", "dynamic", "shared")
		number := g.integer("long", 64)
		return cType{name: name, isDoubtful: name == "dynamic" || name == "shared", value: func(path, access string, leaves *[]leaf) string {
			if name == "holder" {
				path, access = path+".inner.0", access+".inner[0]"
			}
			return fmt.Sprintf("%s{%s, %s}", name, number.value(path+".a", access+".a", leaves), number.value(path+".b", access+".b", leaves))
		}}, true
	}
	return g.scalar(), false
}

// function adds one, and a call of it.
func (g *signatures) function() cFunction {
	f := cFunction{name: g.fresh("f") + "_"}
	result, returned := opaque("void", "", false), ""
	if g.IntN(3) == 0 {
		result, _ = g.anyType()
		value := result.value("", "", new([]leaf))
		if returned = value; !strings.HasPrefix(value, result.name) {
			fmt.Fprintf(&g.types, "static %s result_%s = %s;\n", result.name, f.name, value)
			returned = "result_" + f.name
		}
	}
	kind := oneOf(g, g.kinds...)
	isCertain := kind == exported && !result.isDoubtful
	var declared, names, given, statements []string
	for i := range 1 + g.IntN(12) {
		name, before := fmt.Sprint("p", i), len(f.leaves)
		t, isTemporary := g.anyType()
		value := t.value(name, name, &f.leaves)
		if !isTemporary && (!t.isInteger || g.IntN(4) > 0) { // A constant invites the compiler to make a copy of the function.
			fmt.Fprintf(&g.variables, "__attribute__((used)) %s %s%s = %s;\n", t.name, f.name, name, value)
			value = f.name + name
		}
		if isCertain = isCertain && !t.isDoubtful; t.isInteger && isCertain {
			f.certain = append(f.certain, name)
		}
		declared, names, given = append(declared, t.name+" "+name), append(names, name), append(given, value)
		unused := len(statements)
		for _, l := range f.leaves[before:] {
			if l.access != "" && g.IntN(4) > 0 {
				statements = append(statements, "sink = "+l.access+";")
			}
		}
		// A caller that can see the function does not fill in a struct on the stack that is never read.
		if g.IntN(8) == 0 || len(statements) == unused && kind != exported && strings.HasPrefix(t.name, "aggregate") {
			statements = append(statements, "keep(&"+name+");")
		}
	}
	statements = append(statements, oneOf(g, "keep(0);", "sink = 0;"), "sink = 1;")
	for range g.IntN(3) { // A call on one path alone may get a frame on that path alone.
		statements = append(statements, oneOf(g, "if (sink == 77) { keep(0); sink = 0; }", "if (sink != 77) keep(0);", "for (int i = 0; i < 2 + (sink == 77); i++) keep(0);",
			"keep(__builtin_alloca(8 + (sink & 8)));", "spread(1, 2, 3, 4, 5, 6, sink, sink, 9);", "{ char room[5000]; keep(room); }"))
	}
	g.Shuffle(len(statements), func(i, j int) { statements[i], statements[j] = statements[j], statements[i] })
	head := fmt.Sprintf("%s %s %s(%s)", kind, result.name, f.name, strings.Join(declared, ", "))
	if kind == oldStyle {
		head = fmt.Sprintf("%s %s %s(%s) %s;", kind, result.name, f.name, strings.Join(names, ", "), strings.Join(declared, "; "))
	}
	if strings.HasPrefix(kind, "static") || kind == oldStyle || kind == calledNearby {
		// Its caller goes beside it.
		caller := g.fresh("call")
		defer fmt.Fprintf(&g.callees, "void %s(void) { %s(%s); }\n", caller, f.name, strings.Join(given, ", "))
		fmt.Fprintf(&g.types, "void %s(void);\n", caller)
		fmt.Fprintf(&g.calls, "%s();\n", caller)
		for i, value := range given {
			if value == f.name+names[i] {
				fmt.Fprintf(&g.types, "extern %s %s;\n", strings.TrimSuffix(declared[i], names[i]), value)
			}
		}
	} else {
		fmt.Fprintf(&g.types, "%s;\n", head)
		fmt.Fprintf(&g.calls, "%s(%s);\n", f.name, strings.Join(given, ", "))
	}
	fmt.Fprintf(&g.callees, "%s {\n", head)
	for _, statement := range statements {
		if strings.HasPrefix(statement, "sink") { // It cannot be optimised away.
			f.lines = append(f.lines, strings.Count(g.callees.String(), "\n")+1)
		}
		fmt.Fprintf(&g.callees, "  %s\n", statement)
	}
	fmt.Fprintf(&g.callees, "  return %s;\n}\n", returned)
	return f
}

// The kinds of function, as they are declared.
const (
	exported     = "__attribute__((noinline))"
	calledNearby = "__attribute__((noinline)) /* nearby */"
	oldStyle     = "__attribute__((noinline)) /* old */"
	local        = "static __attribute__((noinline))"
	inlined      = "static inline __attribute__((always_inline))"
	microsoft    = "__attribute__((noinline, ms_abi))"
	inRegisters  = "__attribute__((noinline, regcall))"
	preserving   = "__attribute__((noinline, preserve_most))"
)

// sources returns the files of the program.
func (g *signatures) sources() map[string]string {
	open, shut, prelude, extra := "", "", "#include <stdbool.h>\n", ""
	if g.isCPlusPlus() {
		open, shut, prelude, extra = `extern "C" {`, "}", classes, "void dynamic::f() {}\n"
	}
	clobber := `"xor %%edi, %%edi; xor %%esi, %%esi; xor %%edx, %%edx" : "+a"(p) :: "rdi", "rsi", "rdx", "memory"`
	if g.isARM64() {
		clobber = `"mov x0, 0; mov x1, 0; mov x2, 0" : "+r"(p) :: "x0", "x1", "x2", "memory"`
	}
	return map[string]string{
		"types.h":   "extern volatile long sink;\nvoid keep(const void *), spread(int, ...);\n" + prelude + open + "\n" + g.types.String() + shut,
		"callees.c": "#include \"types.h\"\n#line 1\n" + g.callees.String(),
		"main.c": "#include \"types.h\"\nvolatile long sink;\n" + extra + open + g.variables.String() + shut + `
__attribute__((noinline)) void keep(const void *p) { __asm__ volatile(` + clobber + `); }
__attribute__((noinline)) void spread(int n, ...) { keep(0); }
int main(void) {` + "\n" + g.calls.String() + "}\n",
	}
}
