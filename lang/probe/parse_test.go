package probe

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sonde/lang/diag"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]AttachPoint{
		"BEGIN":                        {Kind: Begin},
		"i:250ms":                      {Kind: Interval, Unit: "us", Count: 250e3},
		"p:hz:99":                      {Kind: Profile, Unit: "hz", Count: 99},
		"s:faults:":                    {Kind: Software, Name: "faults"},
		"h:cycles:1e6":                 {Kind: Hardware, Name: "cycles", Count: 1e6},
		"w:0x1000:8:rw":                {Kind: Watchpoint, Address: 0x1000, Length: 8, Mode: "rw"},
		"t:sched*":                     {Kind: Tracepoint, Group: "sched*", Name: "*"},
		"k:kvm:run+0x10":               {Kind: Kprobe, Group: "kvm", Name: "run", Offset: 16},
		"kr:0xffff0000":                {Kind: Kretprobe, Address: 0xffff0000},
		"kfunc:bpf:12:name":            {Kind: Fentry, Group: "bpf", ProgramID: 12, Name: "name"},
		`u:/bin/a:"main"+4`:            {Kind: Uprobe, Path: "/bin/a", Name: "main", Offset: 4},
		"u:./a:cpp:ns::operator+":      {Kind: Uprobe, Path: "./a", Group: "cpp", Name: "ns::operator+"},
		"u:./a@src/a.c:12:3":           {Kind: Uprobe, Path: "./a", Source: "src/a.c", Line: 12, Column: 3},
		"u:./a@2:main":                 {Kind: Uprobe, Path: "./a@2", Name: "main"},
		"U:libc:libc:memory_sbrk_more": {Kind: USDT, Path: "libc", Group: "libc", Name: "memory_sbrk_more"},
		"it:task:/sys/fs/bpf/tasks":    {Kind: Iter, Name: "task", Path: "/sys/fs/bpf/tasks"},
		"self:signal:SIGUSR1":          {Kind: Self, Name: "SIGUSR1"},
	} {
		// Its own spelling must read back as the same probe.
		for _, spelling := range []string{text, want.String()} {
			got, err := Parse(spelling, diag.Span{})
			if diff := cmp.Diff([]AttachPoint{want}, got); diff != "" {
				t.Errorf("%s: %v\n%s", spelling, err, diff)
			}
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"kprobe:":         "write kprobe:",
		"kr:f+1":          "takes no offset",
		"u:/a:go:main":    "unsupported language",
		"i:s:0":           "positive",
		"i:5":             "nanoseconds",
		"i:s:1e12":        "too long",
		"w:0x10:3:w":      "length",
		"w:0x10:8:wx":     "mode",
		"self:alarm:1":    "write self:signal:NAME",
		"nothing*:at:all": "No probe type matched",
	} {
		if _, err := Parse(text, diag.Span{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestMatch(t *testing.T) {
	for pattern, want := range map[string]bool{
		"vfs_read": true, "*": true, "vfs_*": true, "*read": true, "v*_*d": true, "vfs_read*": true,
		"vfs": false, "*vfs": false, "vfs_r*read": false, "*d*d": false,
	} {
		if Match(pattern, "vfs_read") != want {
			t.Errorf("Match(%q) = %v", pattern, !want)
		}
	}
}

func TestAlternatives(t *testing.T) {
	for _, want := range [][]string{
		{"a"}, {"a", "b*", "c"}, {"operator|"}, {"operator||"}, {"operator|=(int)", "f"}, {"operator", "my_operator", "(f)"},
		{"A::operator|", "A::operator|.isra.*"}, {"operator||", "operator||.isra.*"}, {"*operator|", "*operator|.isra.*"},
		{"operator|*", "f"}, {"operator<", "operator>"}, {"f<(1)|(2)>", "main.F[interface { int|string }]"}, {"f(*", "g(*)"},
	} {
		pattern := strings.Join(want, "|")
		if got := Alternatives(pattern); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", pattern, got, want)
		}
	}
}
