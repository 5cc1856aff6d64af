// Package meter reads what a running tracer costs, in its process and in the kernel.
package meter

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// CountRunTime has the kernel time all BPF programs, until the result is closed or this process ends.
func CountRunTime() (io.Closer, error) { return ebpf.EnableStats(unix.BPF_STATS_RUN_TIME) }

// A Meter is for one process.
type Meter struct {
	pid int
	// programs are held, so that their statistics outlast the tracer.
	programs []*ebpf.Program
}

// New is for a tracer that has attached its probes. A program that it loads later counts only as far as one of these calls it.
func New(pid int) *Meter {
	m := &Meter{pid: pid}
	for id := range m.descriptors("prog_id") {
		if program, err := ebpf.NewProgramFromID(ebpf.ProgramID(id)); err == nil {
			m.programs = append(m.programs, program)
		}
	}
	return m
}

func (m *Meter) proc(name string) string { return fmt.Sprintf("/proc/%d/%s", m.pid, name) }

func (m *Meter) openFiles() []string {
	paths, _ := filepath.Glob(m.proc("fdinfo/*")) // It fails only for a bad pattern.
	return paths
}

// descriptors returns the values that a field has among the tracer's open files.
func (m *Meter) descriptors(field string) map[uint32]bool {
	ids := map[uint32]bool{}
	for _, path := range m.openFiles() {
		info, _ := os.ReadFile(path) // It may have been closed.
		if id := number(string(info), field); id != 0 {
			ids[uint32(id)] = true
		}
	}
	return ids
}

var fields = regexp.MustCompile(`(?m)^(\w+):\s+(\d+)`)

// number returns the first value of a field in a file of /proc, or zero.
func number(text, field string) int {
	for _, match := range fields.FindAllStringSubmatch(text, -1) {
		if n, err := strconv.Atoi(match[2]); err == nil && match[1] == field {
			return n
		}
	}
	return 0
}

// Descriptors returns how many files the tracer has open.
func (m *Meter) Descriptors() int { return len(m.openFiles()) }

// RunTime returns how long the programs have run so far, by the kernel's account.
func (m *Meter) RunTime() (total time.Duration, err error) {
	for _, program := range m.programs {
		stats, err := program.Stats()
		if err != nil {
			return 0, err
		}
		total += stats.Runtime
	}
	return total, nil
}

// CPU returns the time that the tracer's own threads have run.
func (m *Meter) CPU() (time.Duration, error) {
	const schedulerClock = 2 // CPUCLOCK_SCHED
	var used unix.Timespec
	err := unix.ClockGettime(^int32(m.pid)<<3|schedulerClock, &used)
	return time.Duration(used.Nano()), err
}

// Memory is in bytes.
type Memory struct {
	// Resident includes Anonymous, and the maps that the process has mapped. Peak is its highest since ForgetPeak.
	Resident, Anonymous, Peak int
	// Maps is the rest of its maps, with the maps in those.
	Maps int
}

// ForgetPeak makes the peak cover only the time from now on.
func (m *Meter) ForgetPeak() error { return os.WriteFile(m.proc("clear_refs"), []byte("5"), 0) }

// Memory returns the tracer's memory now.
func (m *Meter) Memory() (Memory, error) {
	status, statusErr := os.ReadFile(m.proc("status"))
	mappings, err := os.ReadFile(m.proc("smaps"))
	kibibytes := func(field string) int { return number(string(status), field) << 10 }
	memory := Memory{Resident: kibibytes("VmRSS"), Anonymous: kibibytes("RssAnon"), Peak: kibibytes("VmHWM")}
	for id := range m.descriptors("map_id") {
		bytes, mapErr := mapBytes(ebpf.MapID(id))
		memory.Maps, err = memory.Maps+bytes, errors.Join(err, mapErr)
	}
	for _, mapping := range strings.Split(string(mappings), "anon_inode:bpf-map")[1:] {
		memory.Maps -= number(mapping, "Rss") << 10
	}
	return memory, errors.Join(statusErr, err)
}

func mapBytes(id ebpf.MapID) (int, error) {
	m, err := ebpf.NewMapFromID(id)
	if errors.Is(err, os.ErrNotExist) { // It has just been freed.
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer m.Close()
	info, err := m.Info()
	if err != nil {
		return 0, err
	}
	own, _ := info.Memlock()
	total := int(own)
	if m.Type() == ebpf.HashOfMaps || m.Type() == ebpf.ArrayOfMaps {
		var key []byte
		var inner ebpf.MapID
		for entries := m.Iterate(); err == nil && entries.Next(&key, &inner); {
			var bytes int
			bytes, err = mapBytes(inner)
			total += bytes
		}
	}
	return total, err
}

// Close lets go of the programs.
func (m *Meter) Close() (err error) {
	for _, program := range m.programs {
		err = errors.Join(err, program.Close())
	}
	return err
}
