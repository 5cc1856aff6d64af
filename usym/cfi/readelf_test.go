package cfi

import (
	"bufio"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sonde/tests/need"
	"sonde/usym/arch"
	"sonde/usym/arch/arm64"
	"sonde/usym/arch/x86"
	"sonde/usym/elffile"
)

// A dialect is how readelf speaks of one processor.
type dialect struct {
	program string
	// registers ends with the return address's column.
	registers []string
	// agrees reports whether the kernel's rule is what a row's text says. own is the table's compact form of the row.
	agrees        func(row *readelfRow, got, own Compact) bool
	maxBoundaries int
}

var dialects = map[*arch.Arch]dialect{
	arch.X86: {"readelf", strings.Fields("rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 ra"), x86Agrees, 3},
	arch.ARM64: {"aarch64-linux-gnu-readelf", strings.Fields(`x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15
		x16 x17 x18 x19 x20 x21 x22 x23 x24 x25 x26 x27 x28 x29 x30 sp ra`), arm64Agrees, 4},
}

func x86Agrees(row *readelfRow, got, own Compact) bool {
	want, derived := row.compact()
	return derived && got == want || !derived && got == own
}

// readelfRow is one line of readelf's table, which holds from start to end.
type readelfRow struct {
	start, end   uint64
	cfa          string
	returnColumn int32
	columns      [arch.MaxRegisters]string // "" where readelf has no column
}

// rows calls visit with every row of every FDE.
func (d dialect) rows(t *testing.T, path string, visit func(readelfRow)) {
	command := exec.Command(need.Program(t, d.program), "--debug-dump=frames-interp,no-follow-links", path)
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	hex := func(text string) uint64 {
		n, _ := strconv.ParseUint(text, 16, 64)
		return n
	}
	var (
		cies    = map[string]readelfRow{}
		cie     string // the one being read, if any
		row     readelfRow
		heading []string
	)
	flush := func() {
		if row.end > row.start {
			visit(row)
		}
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		fields := slices.DeleteFunc(strings.Fields(lines.Text()), func(f string) bool { return f[0] == '(' })
		switch {
		case len(fields) > 3 && fields[3] == "CIE":
			flush()
			column, _ := strconv.Atoi(strings.TrimPrefix(fields[len(fields)-1], "ra="))
			cie, row = fields[0], readelfRow{returnColumn: int32(column)}
		case len(fields) > 5 && fields[3] == "FDE":
			flush()
			start, end, _ := strings.Cut(strings.TrimPrefix(fields[5], "pc="), "..")
			cie, row = "", cies[strings.TrimPrefix(fields[4], "cie=")]
			row.start, row.end = hex(start), hex(end)
		case len(fields) > 1 && fields[0] == "LOC":
			heading = fields[2:]
		case len(fields) > 1 && len(fields[0]) == 16:
			next := readelfRow{start: hex(fields[0]), end: row.end, cfa: fields[1], returnColumn: row.returnColumn}
			for i, name := range heading {
				if register := slices.Index(d.registers, name); register >= 0 {
					next.columns[register] = fields[2+i]
				}
			}
			if cie != "" {
				cies[cie] = next
				continue
			}
			row.end = min(row.end, next.start)
			flush()
			row = next
		}
	}
	flush()
	if err := command.Wait(); err != nil {
		t.Fatal(err)
	}
}

// spell writes a rule as readelf does.
func (d dialect) spell(r *Rule) (cfa string, columns [arch.MaxRegisters]string) {
	last := len(d.registers) - 1
	if cfa = "exp"; !r.CFA.Computed && int(r.CFA.Register) <= last {
		cfa = d.registers[r.CFA.Register] + signed(r.CFA.Offset)
	}
	for register, c := range append(r.Columns[:last:last], r.Return) {
		switch c.How {
		case AtOffset:
			columns[register] = "c" + signed(c.Operand)
		case IsOffset:
			columns[register] = "v" + signed(c.Operand)
		case InRegister:
			columns[register] = fmt.Sprint("r", c.Operand)
		default:
			columns[register] = [...]string{Undefined: "u", AtExpression: "exp", IsExpression: "vexp"}[c.How]
		}
	}
	return cfa, columns
}

func signed(n int32) string {
	if n < 0 {
		return strconv.Itoa(int(n))
	}
	return "+" + strconv.Itoa(int(n))
}

func (d dialect) matches(row *readelfRow, r *Rule) bool {
	cfa, columns := d.spell(r)
	if ra := len(d.registers) - 1; slices.Contains([]string{"", "u", "s"}, row.columns[ra]) {
		// readelf says nothing of a return address that is still in its own column's register.
		if r.Return == (Column{InRegister, row.returnColumn}) {
			columns[ra] = ""
		}
	}
	for register, want := range row.columns {
		// readelf prints "u" both for undefined and for not mentioned yet.
		if got := columns[register]; got != want && (got != "" || want != "u" && want != "s") {
			return false
		}
	}
	return r.HasRules() && cfa == row.cfa
}

var plainCFA = regexp.MustCompile(`^(rsp|rbp)\+(\d+)$`)

// compact derives the kernel's rule from the text, where the text is enough.
func (row *readelfRow) compact() (Compact, bool) {
	if row.columns[x86.RIP] == "u" {
		return Compact(Outermost), true
	}
	cfa := plainCFA.FindStringSubmatch(row.cfa)
	if holder := slices.Index([]string{"r5", "r1"}, row.columns[x86.RIP]); holder >= 0 && cfa != nil && cfa[1] == "rsp" && len(row.columns[x86.RBP]) <= 1 {
		offset, _ := strconv.Atoi(cfa[2])
		return Compact(Popped) | Compact(holder)<<4 | Compact(offset/8)<<12, true
	}
	if cfa == nil || row.columns[x86.RIP] != "c-8" {
		return Compact(Ask), row.cfa != "exp"
	}
	offset, _ := strconv.Atoi(cfa[2])
	saved := 0
	if text, ok := strings.CutPrefix(row.columns[x86.RBP], "c-"); ok {
		saved, _ = strconv.Atoi(text)
	} else if len(row.columns[x86.RBP]) > 1 {
		return Compact(Ask), true
	}
	if offset/8 >= 1<<20 {
		return Compact(Ask), true
	}
	kind := map[string]Kind{"rsp": SP, "rbp": BP}[cfa[1]]
	return Compact(kind) | Compact(saved/8)<<4 | Compact(offset/8)<<12, true
}

func agreeWithReadelf(t *testing.T, table *Table, path string) (compared int) {
	t.Helper()
	d, rows := dialects[table.arch], table.Rows()
	checkRows(t, rows)
	var boundaries []boundary
	for _, s := range table.segments {
		boundaries = append(boundaries, table.boundaries(s)...)
	}
	if len(boundaries) > d.maxBoundaries {
		t.Errorf("%d boundaries override the file's rules", len(boundaries))
	}
	d.rows(t, path, func(row readelfRow) {
		if t.Failed() || slices.ContainsFunc(boundaries, func(m boundary) bool { return m.start < row.end && row.start < m.end }) {
			return
		}
		if row.columns[arm64.PC] == "c+8" && strings.HasPrefix(row.cfa, "sp") { // mended: see TestARM64LazyBinding
			return
		}
		compared++
		first, _ := table.file.Offset(row.start)
		rule := table.Rule(first)
		if !d.matches(&row, &rule) {
			cfa, columns := d.spell(&rule)
			t.Errorf("at %#x: got %s %q, readelf has %s %q", row.start, cfa, columns, row.cfa, row.columns)
		}
		for _, offset := range []uint64{first, first + row.end - row.start - 1} {
			if got := ruleIn(rows, offset); !d.agrees(&row, got, table.Compact(&rule)) {
				t.Errorf("at offset %#x: row is %#x for %s %q", offset, got, row.cfa, row.columns)
			}
		}
	})
	return compared
}

func openLibrary(t testing.TB, name string) *elffile.File {
	file, err := (*elffile.View)(nil).OpenLibrary(name)
	if err != nil {
		need.Skip(t, "needs %s", name)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

var realLibraries = []string{"libc.so.6", "libstdc++.so.6", "libLLVM-14.so.1"}

func TestAgreesWithReadelf(t *testing.T) {
	for _, name := range realLibraries {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := openLibrary(t, name)
			compared := agreeWithReadelf(t, New(file, nil, nil), file.Path)
			if t.Logf("%d rows", compared); compared < 10_000 {
				t.Errorf("compared only %d rows", compared)
			}
		})
	}
}

func BenchmarkRows(b *testing.B) {
	for _, name := range realLibraries {
		b.Run(name, func(b *testing.B) {
			file := openLibrary(b, name)
			b.ReportAllocs()
			for b.Loop() {
				b.ReportMetric(float64(len(New(file, nil, nil).Rows())), "rows")
			}
		})
	}
}
