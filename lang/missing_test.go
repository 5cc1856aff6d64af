package lang_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"sonde/lang/diag"
	"sonde/lang/host"
	"sonde/lang/probe"
)

// strictSystem fails the test if it is asked about a target that it has not found.
type strictSystem struct {
	smallSystem
	t *testing.T
}

func (s strictSystem) requireFound(target probe.Target) {
	if !strings.HasPrefix(target.Name, "vfs_") {
		s.t.Errorf("the host was asked about %s", target)
	}
}

func (s strictSystem) Signature(target probe.Target) (probe.Signature, error) {
	s.requireFound(target)
	return s.smallSystem.Signature(target)
}

func (s strictSystem) UserSymbol(name string, target probe.Target) (host.Symbol, error) {
	s.requireFound(target)
	return s.smallSystem.UserSymbol(name, target)
}

var (
	missingProbes = strings.Fields(`tracepoint:a:gone tracepoint:a:gone* rawtracepoint:gone kprobe:gone kretprobe:gone fentry:gone
		fexit:gone* uprobe:/a:gone uprobe:/a:gone* uprobe:/a:gone+4 uprobe:/a@gone.c:3 uretprobe:/a:gone usdt:/a:p:gone iter:gone
		software:gone hardware:gone`)
	contextValues = strings.Fields(`args args.x args->x args.x.y args.x[2] *args.x arg0 arg9 sarg1 retval retval.x ctx ctx.task ctx.task.pid
		reg("ip") func probe uaddr("x") str(args.x) (args.x,arg1) ((struct:gone*)arg0).x args.x+1 10/args.x args.x==comm`)
)

// Whatever a block does with the context of a probe that is not there, the one error is that it is not there.
func TestAnyUseOfAMissingProbe(t *testing.T) {
	options, g := usual, generator{rand.New(rand.NewPCG(3, 4))}
	options.System = strictSystem{t: t}
	for _, point := range missingProbes {
		for _, value := range contextValues {
			// The last use has a format of its own.
			statement := strings.Replace(g.pick(uses[:len(uses)-1]), "%s", "("+strings.Replace(g.pick(forms), "%s", "(VALUE)", 1)+")", 1)
			statement = strings.ReplaceAll(g.fill(statement, 1), "VALUE", strings.ReplaceAll(value, ":", " "))
			script := point + " { " + statement + " } begin { print(1); }"
			_, found := diagnose(t, script, options)
			if errors := found.Only(diag.Error); len(errors) != 1 || !strings.Contains(errors[0].Message, "gone") {
				t.Errorf("%s: %v", script, found)
			}
			if program, found := diagnose(t, "config = { missing_probes = warn } "+script, options); program == nil || len(program.Probes) != 1 {
				t.Errorf("%s, left out: %v", script, found)
			}
		}
	}
}

func TestMapsOfAMissingProbeCanBeUsed(t *testing.T) {
	options, g := usual, generator{rand.New(rand.NewPCG(5, 6))}
	options.System = strictSystem{t: t}
	stores := []string{"@m[VALUE] = count()", "@m[VALUE] = hist(VALUE)", "@m[VALUE, comm] = VALUE", "$v = VALUE; @m[$v.f] = sum($v.g)", "@m[VALUE]++"}
	// The last two give a key's type, and then a value's too, that the missing block must not displace.
	others := []string{"print(@m); clear(@m)", "print(len(@m))", "delete(@m, comm)", `@n[comm] = comm; printf("%s", @n["a"]); zero(@m)`}
	for _, point := range missingProbes {
		for _, value := range slices.DeleteFunc(slices.Clone(contextValues), func(v string) bool { return !strings.Contains(v, "args") }) {
			body := strings.ReplaceAll(g.pick(stores)+"; @n[args.a] = args.b", "VALUE", value)
			script := "config = { missing_probes = ignore } " + point + " { " + body + " } end { " + g.pick(others) + " }"
			if program, found := diagnose(t, script, options); program == nil {
				t.Errorf("%s: %v", script, found)
			}
		}
	}
}
