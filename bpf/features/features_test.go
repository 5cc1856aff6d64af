package features

import (
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	probe "github.com/cilium/ebpf/features"

	"sonde/bpf/ktypes"
	"sonde/tests/need"
)

// A trial that is broken says the same on every kernel. Upstream's history tells what each should say.
func TestTrialsAgreeWithTheVersion(t *testing.T) {
	need.Root(t)
	code, err := probe.LinuxVersionCode()
	if err != nil {
		t.Fatal(err)
	}
	running := []uint32{code >> 16, code >> 8 & 0xff}
	set, _ := New()
	for feature, since := range map[Feature][]uint32{
		AtomicFetch: {5, 18}, ForEachKey: {5, 13}, Cookies: {5, 15}, FuncIP: {5, 15}, TaskRegisters: {5, 15}, Loop: {5, 17},
		LargeKeys: {5, 11}, TAIClock: {6, 1}, GrowingMaps: {6, 1}, UprobeMulti: {6, 10},
	} {
		has, newEnough := set.Has(feature), slices.Compare(running, since) >= 0
		// A distribution may bring a feature to an older kernel, but Debian's 5.10 has none of these.
		if !has && newEnough || has && slices.Equal(running, []uint32{5, 10}) {
			t.Errorf("%s is %t on Linux %v", feature, has, running)
		}
	}
}

func TestMayCall(t *testing.T) {
	need.Root(t)
	spec, err := ktypes.New("").Spec()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"vfs_read": false, "bpf_iter_num_next": true} {
		function, err := ktypes.First[*btf.Func](spec, name)
		if err != nil && want {
			continue // It came with Linux 6.4.
		}
		id, _ := spec.TypeID(function)
		if got := MayCall(ebpf.Kprobe, id); got != want {
			t.Errorf("MayCall(%s) = %t", name, got)
		}
	}
}
