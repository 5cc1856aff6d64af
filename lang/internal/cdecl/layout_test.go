package cdecl

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sonde/lang/types"
	"sonde/tests/need"
)

// agreeWithGCC compares the size of each type, and the bits that each of its fields takes, with gcc's.
func agreeWithGCC(t *testing.T, c string, names ...string) {
	t.Helper()
	need.Program(t, "gcc")
	d := mustParse(t, c, Options{}, nil)
	var want, main strings.Builder
	for _, name := range names {
		typ := d.Type(name)
		if typ == nil {
			t.Fatalf("no %s", name)
		}
		fmt.Fprintf(&want, "%s %d\n", name, typ.Size)
		fmt.Fprintf(&main, "__builtin_printf(\"%s %%zu\\n\", sizeof(%[1]s));\n", name)
		for _, f := range typ.Fields() {
			width, set := f.Bits, "v."+f.Name+" = -1"
			if f.Bits == 0 {
				width, set = 8*f.Type.Size, fmt.Sprintf("__builtin_memset(&v.%s, 255, sizeof v.%[1]s)", f.Name)
			}
			if width > 0 {
				fmt.Fprintf(&want, "%s.%s %d+%d\n", name, f.Name, 8*f.Offset+f.BitOffset, width)
				fmt.Fprintf(&main, "{ static %s v; %s; show(\"%[1]s.%[3]s\", &v, sizeof v); }\n", name, set, f.Name)
			}
		}
	}
	inFolder(t, map[string]string{"main.c": c + `
static void show(const char *name, void *v, int size) {
	int first = 0, count = 0;
	for (int i = 8 * size - 1; i >= 0; i--)
		if (((char *)v)[i / 8] >> i % 8 & 1) first = i, count++;
	__builtin_printf("%s %d+%d\n", name, first, count);
}
int main(void) {` + main.String() + "}\n"})
	if out, err := exec.Command("gcc", "-w", "main.c").CombinedOutput(); err != nil {
		t.Fatalf("gcc: %v\n%s", err, out)
	}
	got, err := exec.Command("./a.out").Output()
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(got), want.String()); diff != "" {
		t.Errorf("-gcc +ours:\n%s\nin:\n%s", diff, c)
	}
}

func TestLayoutOfRandomStructs(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	integers := []string{"char", "unsigned short", "int", "unsigned long"}
	var c strings.Builder
	var names []string
	var body func(prefix string, depth int) string
	body = func(prefix string, depth int) string {
		text := "{"
		for i := range 1 + random.IntN(5) {
			name, size := fmt.Sprint(prefix, i), random.IntN(len(integers))
			attribute := pick("", "", "", "", "", "", " __attribute__((aligned(16)))", " __attribute__((packed))")
			switch kind := random.IntN(10); {
			case kind < 3:
				text += fmt.Sprintf(" %s %s : %d;", integers[size], name, 1+random.IntN(min(8<<size, 56)))
			case kind == 3:
				text += fmt.Sprintf(" %s : %d; char %s;", integers[size], random.IntN(4), name)
			case kind == 4 && depth < 2:
				text += " " + pick("struct ", "union ") + body(name+"_", depth+1) + ";"
			case kind == 5 && len(names) > 0:
				text += " " + pick(names[:min(len(names), 20)]...) + " " + name + attribute + ";"
			default:
				text += " " + pick(integers[size], "void *", "double", "_Bool") + " " + name + pick("", "", "[3]", "[2][5]") + attribute + ";"
			}
		}
		return text + " }" + pick("", "", "", " __attribute__((packed))", " __attribute__((aligned(32)))")
	}
	for i := range 200 {
		name := fmt.Sprint(pick("struct", "struct", "union"), " s", i)
		fmt.Fprintf(&c, "%s %s;\n", name, body("f", 0))
		names = append(names, name)
	}
	agreeWithGCC(t, c.String(), names...)
}

func TestLayoutOfRarerForms(t *testing.T) {
	agreeWithGCC(t, `
enum small { A, B } __attribute__((packed));
enum __attribute__((packed)) negative { N = -129 };
enum wide { C = 1UL << 40 };
typedef unsigned long long aligned_u64 __attribute__((aligned(16)));
struct __attribute__((packed)) early { char a; long b; };
struct rare { char a; enum small b; enum wide c; __int128 d; char e; long double f; char g; aligned_u64 h; int (*i)(void); char j; _Alignas(8) char k; int rest[]; };
#pragma pack(push, 2)
struct logs { char a[64 - __builtin_clzll(512)];; char b[__builtin_clzll(1ULL << 40)]; };
struct two { char a; long b; int c : 3; };
#pragma pack(pop)
typedef struct { char a[sizeof(struct two) * 2]; int b[B + 1]; } named;
`, "enum small", "enum negative", "enum wide", "struct early", "struct rare", "struct logs", "struct two", "named")
}

func TestLayoutInTheCLibrary(t *testing.T) {
	var c string
	for _, header := range strings.Fields("stdio stdlib stdint limits signal errno fcntl pthread dirent time unistd math " +
		"sys/stat sys/socket sys/epoll sys/resource netinet/in netinet/ip netinet/tcp linux/perf_event linux/bpf") {
		c += "#include <" + header + ".h>\n"
	}
	agreeWithGCC(t, c, "struct stat", "struct sockaddr_in6", "struct epoll_event", "struct iphdr", "struct tcphdr", "struct dirent",
		"siginfo_t", "FILE", "pthread_mutex_t", "struct rusage", "struct perf_event_attr", "union bpf_attr", "struct msghdr")
}

func TestKindsOfFields(t *testing.T) {
	d := mustParse(t, `struct s { char name[4]; unsigned char bytes[4]; char names[2][3]; char *text; _Bool flag; short n;
		enum colour { RED, BLUE = -2 } colour; struct s *next; struct { int x; } inner; void (*call)(int); char rest[]; }`, Options{}, nil)
	var got []string
	for _, f := range d.Type("struct s").Fields() {
		got = append(got, f.Type.String())
	}
	want := []string{"string[4]", "uint8[4]", "string[3][2]", "int8 *", "uint8", "int16", "enum colour", "struct s *", "struct { x; }", "void *", "int8[0]"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	next, _ := d.Type("struct s").Field("next")
	if !types.Equal(next.Type.Elem, d.Type("struct s")) || len(next.Type.Elem.Fields()) != len(want) {
		t.Errorf("next points to %s with fields %v", next.Type.Elem, next.Type.Elem.Fields())
	}
	if d.Type("union s") != nil || d.Type("s") != nil {
		t.Error("a struct answers to another keyword")
	}
}

func TestEnumerators(t *testing.T) {
	d := mustParse(t, `enum { A, B = 1 << 4, C } enum big { D = 0xffffffffffffffff };
		typedef enum { E = -1 } e; struct s { enum { F = C + 1 } f[2]; }`, Options{}, nil)
	for name, want := range map[string]string{"A": "uint32 0", "C": "uint32 11", "D": "enum big ffffffffffffffff", "E": "int32 ffffffffffffffff", "F": "uint32 12"} {
		got := "nothing"
		if enum := d.Enumerator(name); enum != nil {
			for _, e := range enum.Enum.Values {
				if e.Name == name {
					got = fmt.Sprintf("%s %x", enum, e.Value)
				}
			}
		}
		if got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}
