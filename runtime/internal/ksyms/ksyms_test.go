package ksyms

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"sonde/tests/need"
)

const listing = `0000000000001000 A percpu_offset
ffffffff81000000 T startup_64
ffffffff81000000 T _text
ffffffff81000100 t last_in_kernel
ffffffffc0002000 t second	[ext4]
ffffffffc0001000 t first	[ext4]
ffffffffc0008000 t long	[ring]
ffffffffc000a800 d __this_module	[ring]
ffffffffc0100000 t bpf_prog_1234_probe	[bpf]
`

func TestResolve(t *testing.T) {
	l := parseList(strings.NewReader(listing), false)
	for address, want := range map[uint64]string{
		0x1000:             "",
		0xffffffff80ffffff: "",
		0xffffffff810000ff: "startup_64",
		0xffffffff81000110: "last_in_kernel",
		0xffffffffa0000000: "",
		0xffffffffc0001fff: "first ext4",
		0xffffffffc0100008: "bpf_prog_1234_probe bpf",
		0xffffffffc0200000: "",
	} {
		if s, _ := l.resolve(address); strings.TrimSpace(s.Name+" "+s.Module) != want {
			t.Errorf("%#x: got %+v, want %q", address, s, want)
		}
	}
}

func TestOnlyAModulesOwnPagesAreCertain(t *testing.T) {
	l := parseList(strings.NewReader(listing), false)
	for address, want := range map[uint64]confidence{
		0xffffffffc0003000: likely, 0xffffffffc0008fff: certain, 0xffffffffc0009000: likely, 0xffffffffc000a000: certain,
		0xffffffffc000afff: certain, 0xffffffffc000b000: absent, 0xffffffffc0100008: likely,
	} {
		if s, got := l.resolve(address); got != want {
			t.Errorf("%#x: %+v is found as %d, want %d", address, s, got, want)
		}
	}
}

func TestHiddenAddresses(t *testing.T) {
	table := Table{list: parseList(strings.NewReader("0000000000000000 T _text\n0000000000000000 T vfs_read\n"), false)}
	_, found := table.Resolve(0xffffffff81000000)
	if _, err := table.Lookup("vfs_read"); found || !errors.Is(err, ErrHidden) {
		t.Errorf("found %v, error %v", found, err)
	}
}

func TestRunningKernel(t *testing.T) {
	need.Root(t)
	var table Table
	read, err := table.Lookup("vfs_read")
	if got, _ := table.Resolve(read.Address + 5); err != nil || got != read || !got.IsFunction() {
		t.Errorf("got %+v, want %+v (error: %v)", got, read, err)
	}
	// The program is loaded after the list was read.
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "ksyms_test", Type: ebpf.SocketFilter, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	info, err := program.Info()
	if err != nil {
		t.Fatal(err)
	}
	// Without the JIT, or with its symbols off, the kernel lists no programs.
	addresses, _ := info.JitedKsymAddrs()
	if listed, _ := os.ReadFile("/proc/sys/net/core/bpf_jit_kallsyms"); len(addresses) > 0 && string(listed) == "1\n" {
		if got, _ := table.Resolve(uint64(addresses[0]) + 1); got.Module != "bpf" || !strings.HasSuffix(got.Name, "_ksyms_test") {
			t.Errorf("the program is named %+v", got)
		}
		if got, _ := table.Resolve(uint64(addresses[0]) + 200); strings.HasSuffix(got.Name, "_ksyms_test") {
			t.Errorf("an address past the program is named %+v", got)
		}
	}
}

func FuzzList(f *testing.F) {
	f.Add(listing, uint64(0xffffffff81000005))
	f.Fuzz(func(t *testing.T, text string, address uint64) {
		if s, found := parseList(strings.NewReader(text), false).resolve(address); found != absent && s.Address > address {
			t.Errorf("%#x is not in %+v", address, s)
		}
	})
}
