package lang_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"sonde/lang"
)

// operands has a value of each kind, from each place that a value can be in, and some mistakes.
var operands = strings.Fields(`0 1 -1 300 ~0 true pid arg0 $i $u "" "ab" $1 $2 $3 comm $s curtask &$i &$s (void*)1 (int8*)arg1
	*curtask curtask.comm curtask.counts curtask.name curtask.mode pton("::1") $a () (1,"a") $t (x=1) $r kstack func ntop(1) buf(comm,2)
	RED @n @k @k[1] @sum @h $later count() exit() nope uint8 typeof($i) raw {$i=1;$i} {return;}`)

var forms = []string{
	"-%s", "~%s", "!%s", "*%s", "&%s", "%s++", "--%s", "comptime %s", "(%s).0", "(%s).x", "(%s).pid", "(%s)[%s]", "(%s, %s)", "(x=%s)",
	"%s + %s", "%s - %s", "%s / %s", "%s >> %s", "%s == %s", "%s < %s", "%s && %s", "%s ?: %s", "%s ? %s : %s", "if %s { %s } else { %s }",
	"(bool)%s", "(int16)%s", "(uint64)%s", "(int8 *)%s", "(uint8[])%s", "(string[16])%s", "(typeof(%s))%s",
}

var uses = []string{
	"print(%s)", "%s", "$later = %s", "$i += %s", "@new[%s] = %s", "@new = %s; @new = %s", "@n |= %s", "@new[%s] -= %s", "let $v: typeof(%s) = %s",
	"for $e : %s {}", "for $e : %s..%s { $e++ }", "while %s { break }", "return %s", `printf("%%d %%s", %s, %s)`,
}

type generator struct{ *rand.Rand }

func (g generator) pick(choices []string) string { return choices[g.IntN(len(choices))] }

func (g generator) fill(form string, depth int) string {
	parts := make([]any, strings.Count(strings.ReplaceAll(form, "%%", ""), "%s"))
	for i := range parts {
		parts[i] = g.pick(operands)
		if depth > 0 && g.IntN(3) == 0 {
			parts[i] = "(" + g.fill(g.pick(forms), depth-1) + ")"
		}
	}
	return fmt.Sprintf(form, parts...)
}

// Any operand, given to any operator or builtin, is refused or yields a well-typed tree.
func TestAnyOperandAnywhere(t *testing.T) {
	const around = `kprobe:vfs_read { $i = 1; $u = pid; $s = "abc"; $a = (uint8[4])pid; $t = (pid, comm); $r = (x=1); let $later;
		@n = 1; @k[1] = 1; @sum = sum(1); @h = hist(1); %s }`
	all := append([]string{}, forms...)
	for _, b := range lang.Builtins() {
		for count := range strings.Count(b.Form, ",") + strings.Count(b.Form, "(") + 1 {
			all = append(all, b.Name()+"("+strings.Repeat("%s,", count)+")")
		}
	}
	options, g, accepted := usual, generator{rand.New(rand.NewPCG(1, 2))}, 0
	options.Unsafe = true
	for _, form := range all {
		for range 4 * strings.Count(form, "%s") {
			use := g.pick([]string{"print(%s)", g.pick(uses)})
			statement := g.fill(strings.Replace(use, "%s", "("+form+")", 1), g.IntN(2))
			t.Run("", func(t *testing.T) {
				t.Log(statement)
				if program, _ := diagnose(t, fmt.Sprintf(around, statement), options); program != nil {
					accepted++
				}
			})
		}
	}
	if accepted < len(forms) {
		t.Errorf("only %d scripts were accepted", accepted)
	}
}
