package cgroups

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sonde/bpf/ktypes"
	"sonde/bpf/ring"
	"sonde/runtime/internal/scope"
)

// A change is the making or the removal of a cgroup.
type change struct {
	id, parent uint64
	removed    bool
	name       string
}

// A record is a change as the kernel sends it, and lies at the top of its program's stack.
// The name follows the length of a trie's key, so that it can be looked up in place.
const (
	idAt, parentAt, removedAt, keyAt, nameAt = 0, 8, 16, 20, 24
	nameSize                                 = unix.NAME_MAX + 1
	recordSize                               = nameAt + nameSize
	onStack                                  = -recordSize
	// spareWord is below it.
	spareWord = onStack - 8

	ringBytes = 512 << 10
)

// KernelStructs names the structures that the watcher reads.
func KernelStructs() []string { return []string{"cgroup", "cgroup_root", "kernfs_node"} }

// A watcher has the programs at the kernel's cgroup_mkdir and cgroup_rmdir.
type watcher struct {
	scope.Resources
	records *ring.Reader
	// dropped counts the records that found the ring full, of which seen have been reported.
	dropped *ebpf.Map
	seen    uint64
	wake    chan struct{}
	closing chan struct{}
}

// watch calls news on a goroutine of its own whenever there are changes.
func watch(kernel *ktypes.Kernel, choice *Choice, news func()) (_ *watcher, err error) {
	w := &watcher{wake: make(chan struct{}, 1), closing: make(chan struct{})}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("following cgroups: %w", err), w.close())
		}
	}()
	read, err := readCgroup(kernel)
	if err != nil {
		return nil, err
	}
	if w.dropped, err = w.NewMap(ebpf.MapSpec{Name: "sonde_dropped", Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1}); err != nil {
		return nil, err
	}
	buffer, err := w.NewMap(ebpf.MapSpec{Name: "sonde_cgroups", Type: ebpf.RingBuf, MaxEntries: ringBytes})
	if err != nil {
		return nil, err
	}
	if w.records, err = ring.Open(buffer); err != nil {
		return nil, err
	}
	w.Add(w.records)
	var wakeups io.Closer
	if wakeups, err = ring.Watch(buffer.FD(), w.wake); err != nil {
		return nil, err
	}
	w.Add(wakeups)
	err = errors.Join(
		w.OnEvent("cgroup_rmdir", "sonde_rmdir", slices.Concat(read, w.send(buffer, 1))),
		w.OnEvent("cgroup_mkdir", "sonde_mkdir", slices.Concat(read, choice.atMkdir(), w.send(buffer, 0))))
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			select {
			case <-w.wake:
				news()
			case <-w.closing:
				return
			}
		}
	}()
	return w, nil
}

// nameLength has that of the name, with its NUL, after readCgroup.
const nameLength = asm.R8

// readCgroup returns instructions that fill in the record, or skip a cgroup of version 1.
func readCgroup(kernel *ktypes.Kernel) (_ asm.Instructions, err error) {
	const cgroup, node = asm.R6, asm.R7
	// read copies a member of the struct that a register points to.
	read := func(to int32, size int32, from asm.Register, structure, member string) asm.Instructions {
		offset, failure := kernel.Offset(structure, member)
		if err == nil {
			err = failure
		}
		return asm.Instructions{
			asm.Mov.Reg(asm.R3, from),
			asm.Add.Imm(asm.R3, int32(offset)),
			asm.Mov.Reg(asm.R1, asm.RFP),
			asm.Add.Imm(asm.R1, to),
			asm.Mov.Imm(asm.R2, size),
			asm.FnProbeReadKernel.Call(),
		}
	}
	follow := func(to, from asm.Register, structure, member string) asm.Instructions {
		return append(read(spareWord, 8, from, structure, member), asm.LoadMem(to, asm.RFP, spareWord, asm.DWord))
	}
	code := slices.Concat(
		asm.Instructions{asm.LoadMem(cgroup, asm.R1, 0, asm.DWord)},
		follow(node, cgroup, "cgroup", "root"),
		read(spareWord, 4, node, "cgroup_root", "hierarchy_id"),
		asm.Instructions{asm.LoadMem(asm.R0, asm.RFP, spareWord, asm.Word), asm.JNE.Imm(asm.R0, 0, scope.Skip)},
		follow(node, cgroup, "cgroup", "self.parent"), // A cgroup starts with its self.
		follow(node, node, "cgroup", "kn"),
		read(onStack+parentAt, 8, node, "kernfs_node", "id"),
		follow(node, cgroup, "cgroup", "kn"),
		read(onStack+idAt, 8, node, "kernfs_node", "id"),
		follow(asm.R3, node, "kernfs_node", "name"),
		inRecord(asm.R1, nameAt),
		asm.Instructions{
			asm.Mov.Imm(asm.R2, nameSize),
			asm.FnProbeReadKernelStr.Call(),
			asm.Mov.Reg(nameLength, asm.R0),
			asm.StoreImm(asm.RFP, onStack+keyAt, 8*trieKeySize, asm.Word),
		})
	return code, err
}

func inRecord(to asm.Register, at int32) asm.Instructions {
	return asm.Instructions{asm.Mov.Reg(to, asm.RFP), asm.Add.Imm(to, onStack+at)}
}

func (w *watcher) send(buffer *ebpf.Map, removed int64) asm.Instructions {
	return slices.Concat(inRecord(asm.R2, 0), asm.Instructions{
		asm.StoreImm(asm.RFP, onStack+removedAt, removed, asm.Word),
		asm.LoadMapPtr(asm.R1, buffer.FD()),
		asm.Mov.Imm(asm.R3, recordSize),
		asm.Mov.Imm(asm.R4, unix.BPF_RB_FORCE_WAKEUP),
		asm.FnRingbufOutput.Call(),
		asm.JEq.Imm(asm.R0, 0, scope.Skip),
		asm.LoadMapValue(asm.R1, w.dropped.FD(), 0),
		asm.Mov.Imm(asm.R2, 1),
		asm.StoreXAdd(asm.R1, asm.R2, asm.DWord),
	})
}

// drain reports whether any change has been lost since the last call.
func (w *watcher) drain(apply func(change)) (lost bool) {
	w.records.Drain(func(record []byte) {
		name, _, _ := bytes.Cut(record[nameAt:], []byte{0})
		apply(change{binary.NativeEndian.Uint64(record[idAt:]), binary.NativeEndian.Uint64(record[parentAt:]), binary.NativeEndian.Uint32(record[removedAt:]) != 0, string(name)})
	})
	before := w.seen
	_ = w.dropped.Lookup(uint32(0), &w.seen) // An array has all its rows.
	return w.seen != before
}

func (w *watcher) close() error {
	close(w.closing)
	return w.Close()
}
