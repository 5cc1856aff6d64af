package lower

import (
	"fmt"
	"slices"

	"github.com/cilium/ebpf/asm"

	"sonde/bpf/features"
	"sonde/bpf/routines"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// MaxOperations bounds the time and memory that one program takes to compile. The kernel would
// not accept one much larger.
const MaxOperations = 400_000

// A Result is a lowered program.
type Result struct {
	// Funcs starts with the main function.
	Funcs []*ir.Func
	// Needs is the least Claim that would do, spills aside.
	Needs Claim
	// WithContext has the machines that must be added to those of the Limits.
	WithContext []int
	// ScratchBytes is how much of a slot is used.
	ScratchBytes int
}

// program is the state of lowering one program.
type program struct {
	*Unit
	Result
	generations
	plan    *plan.Program
	limits  Limits
	failure *diag.Diagnostic

	// functions has what built each of Funcs.
	functions []*lowerer
	// pool names the map of scratch memory, of whose slot scratchTop bytes are now in use.
	pool       string
	scratchTop int
	// homes has the place of each variable that is not kept in a register.
	homes map[*checked.Var]home
	// stacks has the variables that keep stacks, and unwalked those of them that lie in scratch memory.
	stacks   map[stackUse]*checked.Var
	unwalked []*checked.Var
	// returned is where a loop's function leaves word of a return statement, and its value.
	// returns counts the places that do so.
	returned home
	returns  int
	// outlined has the functions made for shared code, and inlined counts its other uses.
	outlined map[string]bool
	inlined  int
	// partNodes and groupNests are the sizes of the parts and the groups that the probe is cut into, or 0.
	partNodes, groupNests int
	budget                ir.Budget
	// machines counts those so far, and rechecked the operations that the verifier follows more than once.
	machines, rechecked int
	// threadStacks are the user stacks of a threads probe.
	threadStacks []types.Stack
	unusedReads  map[checked.Expr]bool
	mayStandIn   map[*checked.Call]bool
}

// A lowerer builds one function.
type lowerer struct {
	*program
	*ir.Builder
	span     diag.Span
	lastRead outcome

	context, scratch ir.Value
	// environment is the address of the two values above, for the functions of loops.
	environment ir.Value
	// depth is the number of functions that this one is called from.
	depth int
	// frameTop is how much of the frame objects now use, of at most frameRoom bytes.
	frameTop, frameRoom int
	registers           map[*checked.Var]ir.Value

	// finish builds a return from the probe, with the script's result. leave takes the kernel's, and only in the main function.
	finish, leave func(result ir.Value)
	loop          loop
	// machine is set if this function is one.
	machine *machine
	callerState
}

// Lower lowers a program, which takes its scratch memory from the named pool. The result is
// of no use if it asks for more than the limits give.
func (u *Unit) Lower(planned *plan.Program, limits Limits, pool string) (_ Result, err error) {
	p := &program{Unit: u, plan: planned, limits: limits, pool: pool, scratchTop: routines.ScratchHeader, outlined: map[string]bool{}}
	p.ScratchBytes, p.budget = p.scratchTop, MaxOperations
	defer func() {
		if p.budget < 0 && recover() != nil {
			err = diag.Errorf(planned.Probe.Span, "This probe compiles to more than the limit of %d operations", MaxOperations)
		}
	}()
	p.unusedReads, p.mayStandIn = findUnusedReads(planned.Probe.Body), u.findStandIns(planned.Probe.Body)
	l := p.newFunction(planned.Spec.Name, planned.Probe.Span)
	l.context = l.Param()
	// Until there is a claim, this only keeps the code well formed.
	l.scratch = l.context
	l.main(planned.Probe.Body)
	if p.failure != nil {
		return Result{}, p.failure
	}
	return p.Result, nil
}

func (p *program) newFunction(name string, span diag.Span) *lowerer {
	l := &lowerer{program: p, Builder: ir.NewBuilder(name, &p.budget), registers: map[*checked.Var]ir.Value{}}
	l.at(span)
	p.Funcs, p.functions = append(p.Funcs, l.Func), append(p.functions, l)
	return l
}

func (l *lowerer) at(span diag.Span) { l.span, l.Source = span, span }

// fail keeps only the first error, since a macro or unroll would repeat it without end.
func (l *lowerer) fail(format string, args ...any) {
	if l.failure == nil {
		l.failure = diag.Errorf(l.span, format, args...)
	}
}

func (l *lowerer) main(body []checked.Stmt) {
	// A tracepoint program that returns 0 hides the event from everyone else who traces it.
	var usual ir.Value
	if l.plan.Probe.Kind == probe.Tracepoint {
		usual = ir.Const(1)
	}
	claimed := false
	l.leave = func(result ir.Value) {
		if claimed {
			l.releaseScratch()
		}
		l.Return(result)
	}
	l.finish = func(result ir.Value) {
		if l.plan.Probe.Kind != probe.Test {
			result = usual
		}
		l.leave(result)
	}
	if l.plan.Probe.Kind == probe.Iter || l.iteratesThreads() {
		// After its last object, the kernel runs an iterator once more with a null one.
		l.If(ir.Eq, l.Track(l.Load(l.context.Plus(layout.WordSize), layout.WordSize)), ir.Value{}, func() { l.finish(ir.Value{}) })
	}
	body = l.stacksFirst(body, nil)
	l.frameRoom, l.partNodes, l.groupNests = l.limits.ObjectBytes, partNodes(body), groupNests(body)
	hasCallbacks := l.partNodes > 0 || walk.Any(body, needsFunction)
	if l.iteratesThreads() {
		body = l.enterThread(body)
	}
	if l.trackCall(); !l.breakpoint().RunsBlock() {
		l.finish(ir.Value{})
		return
	}
	l.placeVariables(body, hasCallbacks)
	l.shareStacks(body)
	l.snapshotGenerations(body)

	if predicate, ok := only[*checked.If](body); ok && len(predicate.Else) == 0 && l.takenValues() == nil && l.limits.Claim != AtEntry && !walk.Any(predicate.Cond, l.usesLastingScratch) {
		l.at(predicate.Span())
		needs := l.Needs
		l.Needs = Never
		l.scoped(func() { l.choose(predicate.Cond, func() {}, func() { l.finish(ir.Value{}) }) })
		if l.Needs != Never {
			needs = AtEntry
		}
		l.Needs, body = needs, predicate.Then
	}
	if l.limits.Claim != Never {
		l.claimScratch()
		claimed = true
	}
	l.clearKeptStacks()
	if hasCallbacks {
		l.makeEnvironment(l.context)
		l.shareGenerations()
		l.returned = l.reserveScratch(2 * layout.WordSize)
		l.Store(l.addressOf(l.returned), layout.WordSize, ir.Value{})
	}
	l.takeEntryValues()
	l.statements(body)
	l.finish(ir.Value{})
}

func only[T any](body []checked.Stmt) (stmt T, ok bool) {
	if len(body) == 1 {
		stmt, ok = body[0].(T)
	}
	return stmt, ok
}

func (l *lowerer) usesLastingScratch(node walk.Node) bool {
	return l.homes[walk.Var(node)].inScratch || l.homes[l.stacks[stackNamedBy(node)]].inScratch || needsFunction(node)
}

func (l *lowerer) claimScratch() {
	slot := l.Track(l.Call(routines.Claim, kernelMap(l.pool)))
	l.Rarely(ir.Eq, slot, ir.Value{}, func() {
		l.AtomicAdd(l.newLoss(plan.ScratchBusy, l.plan.Probe.Span, nil), ir.Const(1))
		l.finish(ir.Value{})
	})
	// A register of its own, so that nothing is spilled to a slot that may be null.
	l.useScratch(l.Copy(slot))
}

func (l *lowerer) useScratch(slot ir.Value) {
	l.scratch = l.Track(slot)
	l.Func.Overflow = l.scratch
}

const (
	// maxInlined is how much shared code a program repeats. Beyond that it calls, since the
	// kernel takes time in proportion to a program's length for each map look-up in it.
	maxInlined = 24
	// maxFunctions is where shared code stops being a function, and drivers keep to one level.
	// With the parts, the machines and the C libraries, that stays below the kernel's limit of 256.
	maxFunctions = 112
)

// shared builds code that depends only on its name and its arguments, and needs no memory.
func (l *lowerer) shared(name string, args []ir.Value, body func(l *lowerer, args []ir.Value) ir.Value) ir.Value {
	if l.limits.Flattening >= NoSharedCode && l.depth > 0 {
		return body(l, args)
	}
	if !l.outlined[name] {
		if l.inlined++; l.inlined <= maxInlined || len(l.Funcs) >= maxFunctions {
			return body(l, args)
		}
		l.outlined[name] = true
		callee := l.newFunction(name, l.span)
		params := make([]ir.Value, len(args))
		for i := range params {
			params[i] = callee.Param()
		}
		callee.Return(body(callee, params))
	}
	return l.Call(name, args...)
}

func (l *lowerer) uniqueName(prefix string) string { return fmt.Sprint(prefix, len(l.Funcs)) }

// takeCookies lists the probe types whose every way of attaching can pass a cookie.
var takeCookies = []probe.Kind{probe.Kprobe, probe.Kretprobe, probe.Uprobe, probe.Uretprobe, probe.USDT, probe.Tracepoint}

// Programs returns the programs that a probe needs, with their targets: one for all, unless
// its code depends on the target in a way that the kernel cannot tell it. Before those come the ones that prepare for them.
func (u *Unit) Programs(p *checked.Probe) (programs []*plan.Program) {
	for _, part := range []*checked.Probe{u.entryProbe(p), p} {
		if part == nil {
			continue
		}
		if faulting := u.faultingProbe(part); faulting != nil {
			programs = append(programs, u.programsOf(faulting)...)
		}
		programs = append(programs, u.programsOf(part)...)
	}
	return programs
}

func (u *Unit) programsOf(p *checked.Probe) (programs []*plan.Program) {
	hasCookies := slices.Contains(takeCookies, p.Kind) && u.Host.Has(features.Cookies)
	needsName, needsAddress := walk.Calls(p.Body, checked.ProbeName), walk.Calls(p.Body, checked.FuncAddress)
	lacksAddress := needsAddress && !slices.Contains(userProbes, p.Kind) && !u.Host.Has(features.FuncIP)
	for _, targets := range byRole(p.Targets) {
		runsBlock := targets[0].Breakpoint.RunsBlock()
		groups := byConstants(targets, needsAddress && runsBlock, needsName && runsBlock || lacksAddress)
		needsCookie := len(groups) > 1 && hasCookies && !lacksAddress
		if needsCookie {
			groups = [][]probe.Target{targets}
		}
		for _, some := range groups {
			programs = append(programs, &plan.Program{Probe: p, Targets: some, ReadsCookie: needsCookie, TypedContext: hasTypedContext(p)})
		}
	}
	return programs
}

// hasTypedContext holds for a raw tracepoint only if it must, since that takes the kernel's own BTF.
func hasTypedContext(p *checked.Probe) bool {
	return slices.Contains([]probe.Kind{probe.Fentry, probe.Fexit, probe.Iter}, p.Kind) ||
		p.Kind == probe.RawTracepoint && walk.Calls(p.Body, checked.SocketCookie)
}

// probeName gives the name of the target that fired.
func (l *lowerer) probeName(call *checked.Call) writer {
	names := make([]string, len(l.plan.Targets))
	for i, target := range l.plan.Targets {
		names[i] = target.String()
	}
	if !l.plan.ReadsCookie {
		return l.constant(names[0], call.T.Size)
	}
	return l.tableEntry(names, l.Helper(asm.FnGetAttachCookie, l.context), call.T.Size)
}
