package sinks

import (
	"testing"

	"sonde/runtime/internal/report"
)

func TestFoldedPathRunsFromLabelsToTheKernel(t *testing.T) {
	expect(t, record(t, "folded", mixedProfile()).window(),
		`a:\x1b;[truncated: why];main;helper;handle;[libc.so.6+0x20];vfs_read 30`+"\nbare;[no stack] 2\n")
}

func TestFoldedNamesTheMapWhileThereAreSeveral(t *testing.T) {
	a, b := stackMap("@a"), stackMap("@b")
	m := mapOf(a, 0, pathOf(1, "main", "leaf"), pathOf(2, "main"), pathOf(4, "main", "leaf"))
	r := record(t, "folded", report.Declared{Schema: a}, report.Declared{Schema: b}, report.Declared{Schema: &report.Schema{Name: "@n"}}, m)
	expect(t, r.window(), "@a;main 2\n@a;main;leaf 5\n")
	expect(t, r.write(report.Dropped{Schema: b}, m).window(), "main 2\nmain;leaf 5\n")
}
