package cdecl

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"sonde/lang/diag"
)

// Damaged C gives either an error that can be shown, or types that can be walked.
func TestDamagedText(t *testing.T) {
	tokens := regexp.MustCompile(`\w+|##|&&|'x'|\.\.\.|[^ ]`).FindAllString(`#define N 2
#define CAT(a, b...) a ## b
#define M CAT(N, ) + 'x'
#if N > 1 && defined(M)
enum e { A, B = A - 1 } __attribute__((packed));
#else
#include <stdint.h>
#endif
typedef union u { u32 w; char b[N]; } T;
struct s { T t[N]; enum e e : 2; struct s *next; struct { struct list_head l; }; int (*f)(T); char rest[]; };
`, -1)
	random := rand.New(rand.NewPCG(7, 8))
	accepted := 0
	for range 500 {
		damaged := append([]string(nil), tokens...)
		for range 1 + random.IntN(2) {
			damaged[random.IntN(len(damaged))] = []string{"", tokens[random.IntN(len(tokens))]}[random.IntN(2)]
		}
		file := diag.NewFile("x.h", strings.NewReplacer("CAT (", "CAT(", "< stdint . h >", "<stdint.h>").Replace(strings.Join(damaged, " ")))
		d, errs := Parse([]diag.Span{{File: file, End: len(file.Text)}}, Options{System: withBTF()})
		if errs != nil {
			if text := errs.Error(); !strings.Contains(text, "x.h:") || strings.Contains(text, ".go:") {
				t.Fatalf("%s\nin:\n%s", text, file.Text)
			}
			continue
		}
		accepted++
		for _, name := range d.Names() {
			_, _, _ = d.Macro(name)
			d.Enumerator(name)
			if typ := d.Type(name); typ != nil {
				for _, f := range typ.Fields() {
					if f.Offset < 0 || f.Bits == 0 && f.Offset+f.Type.Size > typ.Size {
						t.Fatalf("%s.%s lies outside it in:\n%s", name, f.Name, file.Text)
					}
				}
			}
		}
	}
	if accepted < 20 {
		t.Errorf("only %d texts were accepted", accepted)
	}
}
