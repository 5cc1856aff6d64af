package check

// This file has the builtins that name a traced program's variables: locals, results and globals. args is in context.go.

import (
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/host"
	"sonde/lang/internal/syntax"
	"sonde/lang/probe"
	"sonde/lang/types"
)

const argsName, localsName, resultsName, globalsName = "args", "locals", "results", "globals"

// variableList returns the builtin above that x names, or "". What a script has given that name comes first.
func (c *checker) variableList(x syntax.Expr) string {
	x, _ = c.resolve(x)
	name, ok := x.(*syntax.Ident)
	if !ok || !slices.Contains([]string{localsName, resultsName, globalsName}, name.Name) || c.macros[name.Name] != nil {
		return ""
	}
	if _, isDefine := c.findDefine(name.Name); isDefine {
		return ""
	}
	return name.Name
}

// checkVariables is for such a builtin that stands alone.
func checkVariables(f *call) checked.Expr {
	if f.name == globalsName {
		return f.fail(f.at, "globals needs the name of a variable, as in globals.count")
	}
	list := f.variables(f.name, f.at)
	if list == nil {
		return invalid
	}
	named, hasNames := slices.Clone(list.Args), true
	for i := range named {
		if named[i].Name == "" {
			named[i].Name, hasNames = strconv.Itoa(i), false
		}
	}
	all := f.recordOf(f.name, named, f.at)
	if !hasNames && len(all.Parts) == len(named) { // In a tuple, one that is left out would shift the others.
		return compose(nil, all.Parts, f.at)
	}
	return all
}

// variables returns the locals or the results, or nil.
func (c *checker) variables(list string, at diag.Span) *probe.Signature {
	if !c.isAllowedHere(findBuiltin(list), list, at) {
		return nil
	}
	c.dependOn(byFile | byPlace)
	if c.group.missing {
		return nil
	}
	if c.group.lists[list] == nil {
		describe := c.options.System.Locals
		if list == resultsName {
			describe = c.options.System.Results
		}
		found, err := describe(c.group.first())
		if err != nil {
			c.errorf(at, "%v", err)
			return nil
		}
		c.group.lists[list] = &found
	}
	return c.group.lists[list]
}

// variableIn returns one of the locals, the results or the globals.
func (c *checker) variableIn(list, name string, at diag.Span) checked.Expr {
	if list == globalsName {
		return c.global(name, at)
	}
	found := c.variables(list, at)
	if found == nil {
		return invalid
	}
	var names []string
	for i, arg := range found.Args {
		if names = append(names, arg.Name); arg.Name == name || list == resultsName && name == strconv.Itoa(i) {
			return c.variableAt(arg, list+"."+name, found, at)
		}
	}
	target := c.group.first()
	if list == resultsName {
		return c.unknown(at, target.String()+" has "+strconv.Itoa(len(names))+" results, and none is '"+name+"'", name, func() []string { return names })
	}
	if given, _ := c.options.System.Signature(target); slices.ContainsFunc(given.Args, func(arg probe.Arg) bool { return arg.Name == name }) {
		c.signature(at)
		return c.namedArgument(name, at)
	}
	if d := c.errorf(at, "%s has no local variable named '%s' in scope", target, name); c.kept(d) {
		if d.Hint = c.options.System.Whereabouts(name, target); d.Hint == "" {
			d.Suggest(name, names)
		}
	}
	return invalid
}

// qualifiedGlobal returns the variable that a chain of fields names with its package or namespace, as in globals.main.count, or nil.
func (c *checker) qualifiedGlobal(f *syntax.Field) checked.Expr {
	var names []string
	root := syntax.Expr(f)
	for field, ok := f, true; ok; field, ok = root.(*syntax.Field) {
		names, root = slices.Insert(names, 0, field.Name), field.X
	}
	if len(names) < 2 || c.variableList(root) != globalsName || c.group.missing {
		return nil
	}
	for n := range names {
		if _, err := c.options.System.Global(strings.Join(names[:n+1], "."), c.group.first()); !errors.Is(err, fs.ErrNotExist) {
			if n+1 < len(names) {
				return nil
			}
			return c.global(strings.Join(names, "."), c.span(f))
		}
	}
	return nil
}

// runBySonde are the probes that do not run in a traced process.
var runBySonde = []probe.Kind{probe.Begin, probe.End, probe.Threads, probe.Tasks, probe.Test, probe.Bench, probe.Self, probe.Interval, probe.Iter}

func (c *checker) global(name string, at diag.Span) checked.Expr {
	if kind := c.group.kind(); slices.Contains(runBySonde, kind) {
		c.errorf(at, "globals cannot be read in \"%s\" probes, which do not run in the traced process", kind).
			Hintf("keep it in a map from a probe that does, such as profile")
		return invalid
	}
	c.dependOnPlaceInFile()
	if c.group.missing {
		return invalid
	}
	found, err := c.options.System.Global(name, c.group.first())
	if d, ok := errors.AsType[*diag.Diagnostic](err); ok {
		c.errorf(at, "%s", d.Message).Hint = d.Hint
		return invalid
	} else if err != nil {
		return c.wrong(at, "%v", err)
	}
	c.onlyWithin(found.Within, at)
	return c.variableAt(found.Arg, globalsName+"."+name, nil, at)
}

// dependOnPlaceInFile is for an address in a file, which a user probe finds by the distance from its own.
func (c *checker) dependOnPlaceInFile() {
	if slices.Contains(userProbes, c.group.kind()) {
		c.dependOn(byFile | byAddress)
	}
}

// onlyWithin keeps the block from running in a process that has another program, unless that is nil.
func (c *checker) onlyWithin(program *host.Program, at diag.Span) {
	if program == nil || c.unused > 0 || slices.Contains(c.group.within, *program) {
		return
	}
	c.group.within = append(c.group.within, *program)
	var stmts []checked.Stmt
	leaveUnless := func(cond checked.Expr) {
		stmts = append(stmts, ifStmt(cond, nil, []checked.Stmt{&checked.Return{Placed: placed(at)}})...)
	}
	space := c.temporary(&stmts, c.addressSpace(at))
	if isInvalid(space) {
		return
	}
	leaveUnless(truth(space))
	equals := func(x checked.Expr, n uint64) checked.Expr { return compare(checked.Eq, asWord(x), word(n, at), at) }
	start := c.member(space, "start_code", at)
	leaveUnless(equals(arithmetic(checked.Sub, c.member(space, "end_code", at), start, types.Uint64, at), program.CodeBytes))
	leaveUnless(equals(c.member(c.member(c.member(space, "exe_file", at), "f_inode", at), "i_size", at), program.FileBytes))
	if program.CodeStart != 0 {
		leaveUnless(equals(start, program.CodeStart))
	}
	c.group.guards = append(c.group.guards, stmts...)
}

// addressSpace returns the current thread's struct mm_struct *.
func (c *checker) addressSpace(at diag.Span) checked.Expr {
	task := c.options.System.Type("struct task_struct", noTarget)
	if task == nil || !c.options.System.HasKernelTypes() {
		return c.wrong(at, "Finding a process's variables from outside their file needs the kernel's types, and no BTF was found")
	}
	return c.member(intrinsic(checked.Task, types.PointerTo(task, types.Kernel), at), "mm", at)
}
