package cfi

import (
	"flag"
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"regexp"
	"strings"
	"testing"

	"sonde/usym/arch/x86"
)

var update = flag.Bool("update", false, "rewrite the C header of the kinds of rule")

const (
	headerPath    = "../../bpf/walker/c/rule_kinds.h"
	headerCommand = "go test ./usym/cfi -run Header -update"
	kindsPath     = "row.go"
)

func TestHeaderIsCurrent(t *testing.T) {
	current := fmt.Sprintf(`/* Generated from usym/cfi by: %s */
#pragma once

#define RULE_KIND(rule) ((rule) & %d)
#define RULE_SAVED_BP(rule) (((rule) >> %d & %d) * %d)
#define RULE_N(rule) ((rule) >> %d)

/* For the kinds that belong to a runtime, whose N is shorter. */
#define RULE_RUNTIME_NUMBER(rule) ((rule) >> %d & %d)
#define RULE_RUNTIME_N(rule) ((rule) >> %d & %d)

/* N and the saved frame pointer are given in bytes. */
#define MAKE_RULE(kind, n, saved_bp, runtime) ((kind) | (saved_bp) / %[5]d %% %[11]d << %[3]d | (n) / %[5]d %% %[12]d << %[6]d | (runtime) << %[7]d)

enum rule_kind {
%[13]s};
`, headerCommand, 1<<shiftB-1, shiftB, maxB, x86.WordSize, shiftN, shiftRuntime, MaxRuntime, shiftN, maxRuntimeN, maxB+1, maxRuntimeN+1, enumerators(t))
	if *update {
		if err := os.WriteFile(headerPath, []byte(current), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if string(read(t, headerPath)) != current {
		t.Errorf("%s is stale: run %s, and then go generate ./...", headerPath, headerCommand)
	}
}

// enumerators spells the constants of type Kind in C. It takes them from the source, so that none can be left out.
func enumerators(t *testing.T) string {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, kindsPath, nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	// The file alone does not compile, but its constants have their values.
	pkg, _ := (&types.Config{Error: func(error) {}}).Check("cfi", files, []*ast.File{file}, nil)
	wordBreak := regexp.MustCompile(`([a-z])([A-Z])`)
	var lines [1 << shiftB]string
	for _, name := range pkg.Scope().Names() {
		if kind, ok := pkg.Scope().Lookup(name).(*types.Const); ok && kind.Type().String() == "cfi.Kind" {
			number, _ := constant.Int64Val(kind.Val())
			lines[number] += fmt.Sprintf("\tRULE_%s = %d,\n", strings.ToUpper(wordBreak.ReplaceAllString(name, "${1}_$2")), number)
		}
	}
	return strings.Join(lines[:], "")
}
