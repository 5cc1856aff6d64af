package tests

// The generator writes scripts that strain the compiler and the verifier: stacks, loops of every
// kind within each other, strings, wide keys and many live values. It also knows what each probe
// must add up. The numbers that steer a probe come from maps, where only the generator can see them.

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// A site is where a generated probe runs.
type site struct {
	name, predicate string
	// numbers are expressions that only this type of probe has.
	numbers []string
	// fires is set if the workload is sure to run the probe.
	fires bool
	// ownMemory is set if the probe runs in the thread that it describes.
	ownMemory bool
}

const (
	// maxTimes bounds how often a statement runs in one event.
	maxTimes = 200
	// maxStatements bounds a probe, and so the time that a guest takes to check it.
	maxStatements = 40
	// prologue gives @two two rows.
	prologue = `config = { max_strlen = 200; max_map_keys = 1024; print_maps_on_exit = false }
begin { @zero = 0; @one = 1; @two[1] = 1; @two[2] = 1; }
`
)

// A generator writes one probe.
type generator struct {
	*rand.Rand
	site
	// id is in the names of the probe's maps.
	id          int
	hasMapLoops bool
	// mapLoopShare is how many loops in three go over a map.
	mapLoopShare int
	// tower is set if every block has a loop, as far down as its depth allows.
	tower          bool
	written, names int
	// counters are added up at the end, and total is what they must come to.
	counters []string
	total    int
	// times is how often the present statement runs in one event, or unknown.
	times int
	// numbers and texts are the other variables in scope.
	numbers, texts []string
	// keys has the types of the keys of each map in use.
	keys map[string][]func() string
}

const unknown = -1

func anyOf[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// generateScript returns a script with a probe at each site. It prints how often each ran and its
// sum, which must be that many times its total.
func generateScript(seed uint64, sites []site, hasMapLoops bool) (script string, totals []int) {
	script, report := prologue, ""
	for id, s := range sites {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, uint64(id))), site: s, id: id, hasMapLoops: hasMapLoops, times: 1, keys: map[string][]func() string{}}
		script += g.probe()
		totals = append(totals, g.total)
		report += fmt.Sprintf("  printf(\"probe %d ran %%d sum %%d\\n\", (int64)@runs%[1]d, (int64)@sum%[1]d);\n", id)
	}
	return script + "end {\n" + report + "}\n", totals
}

func (g *generator) probe() string {
	body := ""
	g.mapLoopShare, g.tower = anyOf(g, 0, 1, 1, 2, 3), g.IntN(3) == 0
	// From few enough values for the registers to more than any frame holds.
	for i := range anyOf(g, 1, 3, 8, 24, 70) {
		counter := g.newName()
		body += fmt.Sprintf("%s = (int64)@zero + %d;\n", counter, i)
		g.counters, g.total = append(g.counters, counter), g.total+i
	}
	body += g.statements(anyOf(g, 2, 4, 8), anyOf(g, 0, 2, 3, 5, 9))
	body += fmt.Sprintf("@runs%d = count();\n@sum%[1]d = sum(%s);\n", g.id, strings.Join(g.counters, " + "))
	return fmt.Sprintf("%s %s {\n%s}\n", g.name, g.predicate, body)
}

func (g *generator) newName() string {
	g.names++
	return fmt.Sprint("$v", g.names)
}

func (g *generator) statements(count, depth int) (list string) {
	numbers, texts := g.numbers, g.texts
	for range count {
		list += g.statement(depth) + "\n"
	}
	g.numbers, g.texts = numbers, texts
	return list
}

// block is the body of a statement that runs it so many times.
func (g *generator) block(times, depth int) string {
	outer := g.times
	defer func() { g.times = outer }()
	if g.times *= times; outer == unknown || times == unknown {
		g.times = unknown
	}
	body := g.count() + "\n"
	if g.tower && depth > 1 && g.written < maxStatements {
		return body + g.loop(depth-1) + "\n" + g.statements(1, 0)
	}
	return body + g.statements(1+g.IntN(3), depth-1)
}

func (g *generator) statement(depth int) string {
	if g.written++; g.written > maxStatements {
		depth = 0
	}
	switch choice := g.IntN(16); {
	case choice < 6 && depth > 0:
		return g.loop(depth)
	case choice < 7 && depth > 0:
		return fmt.Sprintf("if (%s) {\n%s} else {\n%s}", g.condition(), g.block(unknown, depth), g.block(unknown, depth))
	case choice < 8 && depth > 0:
		return fmt.Sprintf("if (@one == 1) {\n%s} else {\n%sreturn;\n}", g.block(1, depth), g.block(0, depth))
	case choice < 9 && depth > 0 && g.times != unknown:
		// The left operand is alive throughout the loop.
		g.total += g.times
		return fmt.Sprintf("%s = (int64)@one * { %s 1 }; %s += %[1]s;", g.newName(), g.loop(depth), anyOf(g, g.counters...))
	}
	return anyOf(g, g.count, g.declare, g.declare, g.update, g.update, g.update, g.output)()
}

func (g *generator) count() string {
	if g.times == unknown {
		return ""
	}
	step := 1 + g.IntN(1000)
	g.total += step * g.times
	return fmt.Sprintf("%s += %d;", anyOf(g, g.counters...), step)
}

func (g *generator) loop(depth int) string {
	turns, index := anyOf(g, 0, 1, 2, 2, 3, 3, 4, 7), g.newName()
	crowded := 2*g.times > maxTimes
	if g.times*turns > maxTimes || g.times == unknown {
		turns = min(turns, 1)
	}
	bound := anyOf(g, fmt.Sprint(turns), fmt.Sprint("(int64)@zero + ", turns))
	outer := g.numbers
	defer func() { g.numbers = outer }()
	if g.hasMapLoops && !crowded && g.IntN(3) < g.mapLoopShare {
		g.numbers = append(g.numbers, index+".0")
		return fmt.Sprintf("for (%s : @two) {\n%s}", index, g.block(2, depth))
	}
	g.numbers = append(g.numbers, index)
	switch g.IntN(5) {
	case 0:
		return fmt.Sprintf("%s = (int64)0; while (%[1]s < %s) {\n%[1]s++;\n%[3]s}", index, bound, g.block(turns, depth))
	case 1:
		return fmt.Sprintf("for (%s : 0..100000) {\nif (%[1]s == %s) { break; }\n%s}", index, bound, g.block(turns, depth))
	case 2:
		return fmt.Sprintf("for (%s : -1..(%s)) {\nif (%[1]s < 0) { continue; }\n%[3]s}", index, bound, g.block(turns, depth))
	}
	return fmt.Sprintf("for (%s : 0..(%s)) {\n%s}", index, bound, g.block(turns, depth))
}

func (g *generator) declare() string {
	name := g.newName()
	if g.IntN(2) == 0 {
		defer func() { g.texts = append(g.texts, name) }()
		return fmt.Sprintf("%s = %s;", name, g.text())
	}
	defer func() { g.numbers = append(g.numbers, name) }()
	return fmt.Sprintf("%s = %s;", name, g.number())
}

// update uses one of the probe's few maps, whose keys keep the types that they first had.
func (g *generator) update() string {
	kind := g.IntN(7)
	name := fmt.Sprintf("@m%d_%d", g.id, kind)
	if g.keys[name] == nil {
		for range 1 + g.IntN(5) {
			stack := g.stack()
			g.keys[name] = append(g.keys[name], anyOf(g, g.number, g.number, g.shortText, func() string { return stack }))
		}
	}
	var parts []string
	for _, part := range g.keys[name] {
		parts = append(parts, part())
	}
	key := strings.Join(parts, ", ")
	change := [...]string{"++", " = sum(N)", " = max(N)", " = stats(N)", " = N", " = hist(N)", " = T"}[kind]
	statement := fmt.Sprintf("%s[%s]%s;", name, key, strings.NewReplacer("N", g.number(), "T", g.text()).Replace(change))
	if kind >= 5 && g.IntN(2) == 0 {
		statement += fmt.Sprintf(" if (has_key(%s, (%s))) { _ = delete(%[1]s, (%[2]s)); }", name, key)
	}
	return statement
}

// output never runs, but nothing that checks the program can know that.
func (g *generator) output() string {
	return fmt.Sprintf(`if (@zero) { %s; }`, anyOf(g,
		fmt.Sprintf(`printf("%%d %%s %%s\n", %s, %s, %s)`, g.number(), g.text(), g.stack()),
		fmt.Sprintf(`print((%s, %s))`, g.text(), g.number()),
		fmt.Sprintf(`print(%s(%s))`, map[bool]string{true: "usym", false: "ksym"}[g.ownMemory], g.number())))
}

func (g *generator) stack() string {
	return anyOf(g, "ustack", "ustack", "kstack", "ustack(2)", "kstack(3)")
}

func (g *generator) number() string {
	choices := append([]string{"pid", "tid", "cpu", "nsecs", "rand", "curtask->prio", anyOf(g, g.counters...)}, g.site.numbers...)
	operand := func() string { return "(int64)" + anyOf(g, append(choices, g.numbers...)...) }
	switch choice := g.IntN(12); {
	case choice == 0:
		return fmt.Sprintf("(int64)strlen(%s)", g.text())
	case choice == 1:
		return fmt.Sprintf("(int64)len(%s)", g.stack())
	case choice == 2 && g.hasMapLoops:
		return "(int64)len(@two)"
	case choice < 7:
		return fmt.Sprintf("(int64)(%s %s %s)", operand(), anyOf(g, "+", "*", "^", "&"), operand())
	}
	return operand()
}

// shortText is short enough that five fit in a key of Linux 5.10.
func (g *generator) shortText() string {
	return anyOf(g, "comm", `"text"`, fmt.Sprintf("str(kptr((int8 *)curtask), %d)", anyOf(g, 8, 40, 90)))
}

func (g *generator) text() string {
	return anyOf(g, append([]string{g.shortText(), "probe", "str(kptr((int8 *)curtask))", `str_concat(comm, "s")`}, g.texts...)...)
}

func (g *generator) condition() string {
	switch g.IntN(5) {
	case 0:
		return fmt.Sprintf("%s == %s", g.text(), g.text())
	case 1:
		return fmt.Sprintf("strcontains(%s, %s)", g.text(), g.text())
	}
	return fmt.Sprintf("%s %s %s", g.number(), anyOf(g, "<", "==", "!=", ">="), g.number())
}
