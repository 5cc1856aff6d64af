package probes

// A traced thread can ask sonde to do something, and where programs may sleep it waits for that.
// A tail call does so for its caller's breakpoints (see callers.go). A request probe is a uprobe of
// sonde's own that does nothing else. bpf/routines/callers.h has the kernel's side.

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/ringbuf"

	"sonde/bpf/features"
	"sonde/bpf/routines"
	"sonde/lang/probe"
	"sonde/lang/processor"
	"sonde/usym/procfs"
)

// A requestServer is the goroutine that responds, for all the units of a run.
type requestServer struct {
	reader *ringbuf.Reader
	done   chan struct{}
	// handlers has a requestHandler for each group of breakpoints.
	handlers sync.Map
}

type requestHandler func(routines.Request) routines.Response

// finalResponse lets the thread go on, with no breakpoint in its caller.
var finalResponse = routines.Response{Final: 1}

func (r *requestServer) handle(group uint32, handler requestHandler) {
	r.handlers.Store(group, handler)
}

// serveRequests starts the goroutine, once a program that sends any has been loaded.
func (s *Set) serveRequests() (err error) {
	r, requests := &s.requests, s.Loader.Existing(routines.Requests)
	if requests == nil || r.reader != nil {
		return nil
	}
	if r.reader, err = ringbuf.NewReader(requests); err != nil {
		return err
	}
	r.done = make(chan struct{})
	go r.serve(s.Loader.Existing(routines.Responses), s.Loader.Existing(routines.Overdue))
	return nil
}

func (r *requestServer) serve(responses, overdue *ebpf.Map) {
	defer close(r.done)
	for record, err := r.reader.Read(); err == nil; record, err = r.reader.Read() {
		var request routines.Request
		// After any of these errors the thread goes on without a response, and the miss is counted.
		_, _ = binary.Decode(record.RawSample, binary.NativeEndian, &request)
		response := finalResponse
		if handler, ok := r.handlers.Load(request.Group); ok {
			response = handler.(requestHandler)(request)
		}
		_ = responses.Put(request.Caller, response)
		if overdue != nil {
			_ = overdue.Put(uint32(0), uint64(0))
		}
	}
}

// StopServing comes before the Loader is closed. Serving resumes with the next unit that sends requests.
func (s *Set) StopServing() {
	if r := &s.requests; r.reader != nil {
		r.reader.Close()
		<-r.done
		r.reader = nil
	}
}

// noRequest is where a request probe's first instructions jump if nothing is to be done.
const noRequest = "no_request"

// attachRequestProbe sets one on the targets, which are not counted as probes. Its requests have the uprobe's
// address, and what the first instructions have left in R7 as their Process and in R8 as their Calls.
func (u uprobe) attachRequestProbe(j job, targets []probe.Target, first asm.Instructions, serve func(routines.Request)) error {
	library, err := routines.Spec()
	if err != nil {
		return err
	}
	u.Loader.AddLibrary(library)
	group, waits := u.newGroup(), u.Features.Has(features.SleepableUprobes)
	u.requests.handle(group, func(request routines.Request) routines.Response {
		serve(request)
		return finalResponse
	})
	for i := range targets {
		targets[i].Breakpoint = probe.Breakpoint{Waits: waits}
	}
	j.repeats, j.Program = true, Program{Targets: targets, Load: func(shape ebpf.ProgramSpec, _ int) (*ebpf.Program, error) {
		shape.Name, shape.License, shape.Instructions = "sonde_request", "GPL", requestCode(first, group, waits)
		return u.Loader.Load(&shape)
	}}
	return uprobe{u.Set, false}.attach(&j)
}

func requestCode(first asm.Instructions, group uint32, waits bool) asm.Instructions {
	call := func(function string) asm.Instructions {
		return asm.Instructions{
			asm.Mov.Imm(asm.R1, int32(group)), asm.Mov.Reg(asm.R2, asm.R6), asm.Mov.Reg(asm.R3, asm.R7), asm.Mov.Reg(asm.R4, asm.R8),
			asm.Call.Label(function),
		}
	}
	pc := int16(processor.Host.Offset(processor.Host.PC))
	code := slices.Concat(asm.Instructions{asm.LoadMem(asm.R6, asm.R1, pc, asm.DWord), asm.Mov.Imm(asm.R8, 0)}, first, call(routines.SendRequest))
	if waits {
		code = append(code, call(routines.AwaitResponse)...)
	}
	return append(code, asm.Mov.Imm(asm.R0, 0).WithSymbol(noRequest), asm.Return())
}

// isWaiting reports whether the thread that sent a request has yet to give up.
func (s *Set) isWaiting(request routines.Request) bool {
	var response routines.Response
	var gaveUp uint64
	overdue := s.Loader.Existing(routines.Overdue) // Only programs that wait have it.
	return overdue != nil && overdue.Lookup(uint32(0), &gaveUp) == nil && gaveUp == 0 &&
		s.Loader.Existing(routines.Responses).Lookup(request.Caller, &response) == nil && procfs.Now() < response.Deadline
}
