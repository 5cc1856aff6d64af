package cdecl

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

func TestPlainCAsksNothingOfTheKernel(t *testing.T) {
	system := withBTF()
	if d := mustParse(t, "begin {}", Options{System: system}, nil); d != nil || d.Type("u32") != nil || d.Enumerator("A") != nil {
		t.Error("a script without C declares something")
	}
	mustParse(t, "#include <stdint.h>\n#define N 2\nstruct s { uint8_t a[N]; struct list_head *b; }", Options{System: system}, nil)
	if system.asked > 0 {
		t.Errorf("the kernel was asked %d times", system.asked)
	}
}

func TestBorrowsKernelTypes(t *testing.T) {
	d := mustParse(t, `#include <linux/dcache.h>
		typedef pid_t id;
		struct s { u8 tag : 3; struct list_head link; bool on; atomic_t count; char comm[TASK_COMM_LEN]; u8 u32; struct ethhdr eth;
			enum pid_type kind; const u32 __user *p; id who[sizeof(u32)]; struct list_head *head; struct nowhere *lost; }`, Options{}, nil)
	var got []string
	for _, f := range d.Type("struct s").Fields() {
		got = append(got, fmt.Sprint(f.Offset, " ", f.Type, " ", len(f.Type.Fields())))
	}
	want := []string{
		"0 uint8 0", "8 struct list_head 2", "24 bool 0", "28 atomic_t 1", "32 string[16] 0", "48 uint8 0", "49 struct ethhdr 2",
		"56 enum pid_type 0", "64 uint32 * 0", "72 int32[4] 0", "88 struct list_head * 0", "96 struct nowhere * 0",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	d = mustParse(t, "struct s { struct list_head *head; }", Options{}, nil)
	if _, ok := d.Type("struct s").Fields()[0].Type.Elem.Field("prev"); !ok {
		t.Error("a pointer does not lead to the kernel's struct")
	}
}

func TestOwnDefinitionsWinOverTheKernels(t *testing.T) {
	d := mustParse(t, "typedef char u32; struct list_head { u8 a; }; struct s { u32 a; struct list_head b; }", Options{}, nil)
	if size := d.Type("struct s").Size; size != 2 {
		t.Errorf("size is %d, want 2", size)
	}
}

func TestMacros(t *testing.T) {
	inFolder(t, map[string]string{"h.h": "#define __force\n#define MODE ((__force int)LOW)\n#define LOW 0x1\n" +
		"#define CALL(f, rest...) \\\n f(\"rest\", ##rest)\n#define ID(x) x\n#define ALONE CALL(ID)\n"})
	bomb := "#define B0 1\n"
	for i := range 40 {
		bomb += fmt.Sprintf("#define B%d B%d+B%[2]d\n", i+1, i)
	}
	wantMacros(t, mustParse(t, bomb+`#include "h.h"
#define SUM TWO + 1 /* three */
#define TWO \
	2 // two
#define BIT(n) (1 << (n))
#define FLAG BIT(TWO)
#define JOIN(a, b...) a##b
#define FIRST(a, ...) a
#define MADE FIRST(JOIN(T, WO), 1, 2)
#define TEXT "a'b'" "\"c"
#define CHARS 'a' + '\n' + '\0'
#define SELF SELF
#define PING PONG
#define PONG PING
#define GONE 1
#undef GONE
#if defined(BPFTRACE_HAVE_BTF) && TWO > 1
#define BTF 1
#else
#define BTF 0
#endif
`, Options{}, nil), map[string]string{
		"SUM": "TWO + 1", "TWO": "2", "FLAG": "(1 << (2))", "MADE": "2", "MODE": "(( int)0x1)", "TEXT": `"a'b'\"c"`, "CHARS": "97 + 10 + 0",
		"ALONE": `"rest"`, "BIT": "undefined", "SELF": "undefined", "GONE": "undefined", "BTF": "1", "__x86_64__": "1",
		"PING": "error: macro PING is defined in terms of itself",
		"B40":  "error: macro B40 expands to more than the limit of 10000 tokens",
	})
}

func TestCommonKernelMacrosNeedNoHeaders(t *testing.T) {
	d := mustParse(t, "#include <net/sock.h>\n#include <linux/sched.h>\n#include <sys/socket.h>\n#include <sys/mman.h>", Options{}, nil)
	wantMacros(t, d, map[string]string{"AF_INET6": "10", "TASK_RUNNING": "0", "CLONE_VM": "0x00000100", "MAP_FAILED": "((void *)(int64)-1)"})
	wantMacros(t, mustParse(t, "#include <net/sock.h>", Options{}, nil), map[string]string{"AF_INET": "2"})
}

func TestSearchOrder(t *testing.T) {
	files := map[string]string{"first.h": "#define FIRST 1\n", "sub/a.h": "\ufeff#pragma once\r\n#include \"b.h\"\r\nstruct a { int x; };", "sub/b.h": "#define B 1"}
	for i, folder := range []string{"i", "cpath", "c"} {
		for _, name := range []string{"X", "Y", "Z"}[:i+1] {
			files[folder+"/"+name+".h"] = "#define " + name + " " + folder + "\n"
		}
	}
	inFolder(t, files)
	d := mustParse(t, "#include <X.h>\n#include <Y.h>\n#include \"Z.h\"\n#include \"sub/a.h\"\n#include \"sub/a.h\"\n#if FIRST\n#define AFTER 1\n#endif",
		Options{IncludeDirs: []string{"i/"}, Includes: []string{"first.h"}}, map[string]string{"CPATH": "none:cpath", "C_INCLUDE_PATH": "c"})
	wantMacros(t, d, map[string]string{"X": "i", "Y": "cpath", "Z": "c", "B": "1", "AFTER": "1"})
}

func TestKernelHeaders(t *testing.T) {
	inFolder(t, map[string]string{
		"source/include/linux/kconfig.h":        "#include <generated/autoconf.h>\n",
		"source/include/linux/compiler_types.h": "#define __user\n",
		"build/include/generated/autoconf.h":    "#define CONFIG_SMP 1\n",
		"source/include/linux/list.h": `/* a comment
#define HIDDEN 1 */
#if defined(__KERNEL__) && CONFIG_SMP
struct list_head { char __user *p; // it's /* no comment
#define POISON /* over
	two lines */ 0x100
};
static inline int f(void)
{
	not even C
#define INSIDE 1
}
#endif`,
	})
	env := map[string]string{"BPFTRACE_KERNEL_SOURCE": "source", "BPFTRACE_KERNEL_BUILD": "build"}
	const script = "#include <linux/list.h>\nstruct s { struct list_head l; }"
	for size, system := range map[int]*kernel{16: withBTF(), 8: {}} {
		d := mustParse(t, script, Options{System: system}, env)
		wantMacros(t, d, map[string]string{"POISON": "0x100", "INSIDE": "1", "HIDDEN": "undefined"})
		if got := d.Type("struct s").Size; got != size {
			t.Errorf("size is %d, want %d", got, size)
		}
	}
	if _, errs := parse(t, script, Options{System: &kernel{}}, nil); errs == nil {
		t.Error("without BTF, a missing kernel header is no error")
	}
}

func TestErrors(t *testing.T) {
	inFolder(t, map[string]string{
		"bad.h": "\nstruct s { wat x; };\n", "self.h": "#include \"self.h\"\n#include \"self.h\"\n",
		"deep.h": "int x = " + strings.Repeat("(", 5000), "huge.h": strings.Repeat(" ", maxHeaderBytes+1),
	})
	if err := unix.Mkfifo("pipe.h", 0o600); err != nil {
		t.Fatal(err)
	}
	bomb := "#define B0 1\n"
	for i := range 40 {
		bomb += fmt.Sprintf("#define B%d B%d+B%[2]d\n", i+1, i)
	}
	for script, want := range map[string]string{
		"begin {}\n  struct s { int a; wat b; }":    "script.bt:2:21-24: ERROR: unknown type name 'wat'",
		"struct s {\n\tconst wat *b;\n}":            "script.bt:2:8-11: ERROR: unknown type name 'wat'",
		"struct s { int a int b; }":                 "script.bt:1:18-21: ERROR: unexpected",
		"struct s { struct none a; }":               "script.bt:1:24-25: ERROR: field 'a' has incomplete type 'struct none'",
		"struct s { struct s a; }":                  "script.bt:1:21-22: ERROR: field 'a' has incomplete type 'struct s'",
		"struct s { int a[N]; }":                    "script.bt:1:18-19: ERROR: undefined: N",
		"struct s { int a[1L << 62]; }":             "script.bt:1:16-17: ERROR: field 'a' is larger than",
		"struct s { int a; }\nstruct s { long b; }": "script.bt:2:1-7: ERROR: incompatible redeclaration",
		"\n#include <nothing.h>":                    "script.bt:2:10-21: ERROR: include file not found: <nothing.h>",
		"struct s { int a; long a; }":               "field 'a' is declared twice",
		"struct s { int a[]; int b; }":              "field 'a' has no length",
		"struct s { int a[1 / 0]; }":                "field 'a' has a length that is not a constant",
		"struct s { int a : 33; }":                  "field 'a' needs an integer type",
		"struct s { void a; }":                      "field 'a' has incomplete type 'void'",
		"struct s { int a[-1]; }":                   "ERROR: invalid array size, -1: -1\n",
		"struct s { long long long a; }":            "script.bt:1:1-31: ERROR: this C text is malformed",
		"struct s { int *; }":                       "script.bt:1:17-18: ERROR: unexpected ';'",
		"struct s { int *; }\n#include <none.h>":    "include file not found",
		"#error not here":                           "script.bt:1:2-7: ERROR: not here",
		"#if 1\nstruct s { int a; }":                "script.bt:",
		"#endif":                                    "script.bt:1:1-2: ERROR: unexpected #endif",
		"#include \"bad.h\"":                        "bad.h:2:12-15: ERROR: unknown type name 'wat'",
		"\n\n#include \"bad.h\"\n#define A":         "script.bt:3:1-17: ERROR: expanded from",
		"#include \"self.h\"":                       "script.bt:1:1-18: ERROR: includes are nested deeper than the limit of 200",
		"#include \"deep.h\"":                       "deep.h nests brackets deeper than the limit of 1000",
		"#include \"huge.h\"":                       "huge.h is larger than the limit",
		"#include \"pipe.h\"":                       "pipe.h is not a regular file",
		"#include \"/dev/zero\"":                    "/dev/zero is not a regular file",
		bomb + "struct s { int a[B40]; }":           "limit",
		"#incude <errno.h>":                         "script.bt:1:1-18: ERROR: unknown preprocessor directive",
	} {
		if _, errs := parse(t, script, Options{}, nil); !strings.Contains(errs.Error(), want) {
			t.Errorf("%.60s: got\n%v\nwant %s", script, errs, want)
		}
	}
}
