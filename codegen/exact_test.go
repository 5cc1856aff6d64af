package codegen_test

import (
	"testing"

	"sonde/codegen"
	"sonde/lang"
	"sonde/lang/diag"
)

func TestDependsOnStacks(t *testing.T) {
	for want, scripts := range map[bool][]string{
		true: {
			`print(len(ustack));`,
			`print(ustack == ustack);`,
			`$a = (1, ustack); $b = $a; print($a != $b);`,
			`$s = pid ? ustack : ustack(0); print(len({ $t = (a=$s, b=2); $t.a }));`,
			`@m[ustack] = count(); print((int64)@m[ustack(0)]);`,
			`@m[ustack] = count(); print(len(@m));`,
			`@m[ustack] = count(); for ($row : @m) { print($row); }`,
			`@m[ustack(0)] = 1; delete(@m, ustack);`,
			`@m[ustack] = pid;`,
			`@m[ustack] = 1; @m[ustack] = 2;`,
			`@m[ustack] = 1; @m[ustack]++;`,
			`print(@m[ustack]++);`,
			`@kept[1] = ustack; @copy = @kept[1]; print(has_key(@m, @copy)); @m[ustack(0)] = 1;`,
			`@kept[1] = (1, ustack); let $k; if (find(@kept, 1, $k)) { print(len($k.1)); }`,
			`@kept[1] = ustack; for ($row : @kept) { @m[$row.1] = $row.0; }`,
		},
		false: {
			`print(ustack); printf("%s", (1, ustack));`,
			`@m[ustack] = count(); @n[ustack]++; @h[pid, ustack] = hist(pid); print(@m); clear(@m);`,
			`@m[ustack] = 1; @m[ustack] = 1;`,
			`print(len(kstack)); @m[kstack] = pid; print(usym(1) == usym(2));`,
			`$both = (kstack, ustack, 1); print(len($both.0) == $both.2); @m[$both] = count();`,
			`@kept[1] = (pid, ustack); if (@kept[1].0 == 1) { @m[@kept[1].1] = sum(-1); delete(@kept, 1); }`,
			`@kept[1] = ustack; for ($row : @kept) { @m[$row.1] = count(); } print(len(@kept));`,
		},
	} {
		for _, script := range scripts {
			program, _, err := lang.Check(diag.NewFile("stdin", "begin { "+script+" }"), nil, lang.Options{})
			if err != nil {
				t.Errorf("%s: %v", script, err)
			} else if got := codegen.DependsOnStacks(program); got != want {
				t.Errorf("%s: got %v", script, got)
			}
		}
	}
}
