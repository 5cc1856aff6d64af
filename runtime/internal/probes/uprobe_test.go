package probes

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"sonde/bpf/features"
	"sonde/lang/probe"
	"sonde/runtime/internal/child"
	"sonde/tests/fixture"
	"sonde/usym/elffile"
)

// buildProgram makes testdata/program.c, as ./program. Its argument is how often it calls add.
func buildProgram(t *testing.T) {
	t.Chdir(fixture.Build(t, `gcc -O2 -g -fcf-protection=none -o program $SRC/program.c; cp program twin; echo text > notes`, "gcc"))
}

func runProgram(t *testing.T, calls int) func() {
	return func() { fixture.Run(t, ".", fmt.Sprint("./program ", calls)) }
}

// startSuspended does what -c does.
func (s *testSet) startSuspended(command string) *child.Child {
	c, err := child.Start(command, child.Options{Stdout: os.Stdout})
	must(s.t, err)
	s.t.Cleanup(func() {
		c.Terminate()
		<-c.Done()
	})
	s.choose(c.PID())
	s.Suspended = c.Suspended
	return c
}

func TestUprobePatterns(t *testing.T) {
	s := newTestSet(t)
	buildProgram(t)
	s.wantProbes("uprobe:./program:add", "uprobe:./program:add")
	s.wantProbes("u:./program:add*", "uprobe:./program:add", "uprobe:./program:add_one")
	s.wantProbes("uprobe:./program:plus|absent|add|add_one", "uprobe:./program:plus", "uprobe:./program:add_one") // plus is add.
	s.wantProbes("uprobe:./twin|./absent|./program:add", "uprobe:./program:add", "uprobe:./twin:add")
	s.wantProbes("uprobe:./tw*:add", "uprobe:./twin:add")
	s.wantProbes("uprobe:./program:sin*") // sink is data.
	s.wantMissing("uprobe:./program:add_on", "did you mean 'add_one'?")
	s.wantMissing("uprobe:./absent:add", "file './absent' does not exist")
	s.wantMissing("uprobe:*:add", "needs a process")
	s.wantMistake("uprobe:./notes:add", "--unsafe probes an offset in it")
	if libc := BinaryOf(s.targets("uprobe:libc:getppid")[0]); !strings.HasPrefix(libc.Soname(), "libc.so") {
		t.Errorf("libc is %s", libc.Path)
	}
}

func TestUprobeInCpp(t *testing.T) {
	s := newTestSet(t)
	t.Chdir(fixture.Build(t, `g++ -O2 -o shapes $SRC/shapes.cc`, "g++"))
	one, two := `uprobe:./shapes:cpp:"shapes::area(int)"`, `uprobe:./shapes:cpp:"shapes::area(int, int)"`
	s.wantProbes(`uprobe:./shapes:cpp:"shapes::area"`, one, two)
	s.wantProbes(two, two)
	s.wantProbes(`uprobe:./shapes:*area*i`, "uprobe:./shapes:_ZN6shapes4areaEi", "uprobe:./shapes:_ZN6shapes4areaEii")
}

func TestUprobePlaces(t *testing.T) {
	s := newTestSet(t)
	buildProgram(t)
	file := fixture.Open(t, "program")
	add, wide := fixture.Symbol(t, file, "add").Address, fixture.Symbol(t, file, "wide").Address
	for pattern, want := range map[string]uint64{
		"uprobe:./program:wide+5":                   wide + 5,
		fmt.Sprintf("uprobe:./program:%#x", wide+5): wide + 5,
		"uprobe:./program@program.c:8":              add,
	} {
		if got := s.targets(pattern)[0].Address; got != want {
			t.Errorf("%s is at %#x, want %#x", pattern, got, want)
		}
	}
	s.wantMistake("uprobe:./program:wide+1", "--unsafe probes it all the same")
	s.wantMistake("uprobe:./program:wide+6", "offset 6 is outside wide, which has 6 bytes")
	s.wantMistake(fmt.Sprintf("uprobe:./program:%#x", fixture.Symbol(t, file, "sink").Address), "is not in the code of ./program")
	s.wantMistake(fmt.Sprintf("uretprobe:./program:%#x", wide+5), "is not the start of wide")
	s.wantMistake("uretprobe:./program:_start", "so it has no return")
	s.Unsafe = true
	s.wantProbes("uprobe:./program:wide+1", "uprobe:./program:wide+1")
}

func TestUprobeArguments(t *testing.T) {
	s := newTestSet(t)
	buildProgram(t)
	entry := s.targets("uprobe:./program:add")[0]
	s.wantArgs(entry, "int64 left", "int32 right")
	s.wantDeclarations(entry, "long int left", "int right")
	s.wantDeclarations(s.targets("uretprobe:./program:add")[0], "long int left", "int right")
}

func TestUretprobeBreakpoints(t *testing.T) {
	s := newTestSet(t)
	buildProgram(t)
	roles := func(function string) (roles []probe.Role) {
		s.Refresh()
		for _, target := range s.targets("uretprobe:./program:" + function) {
			roles = append(roles, target.Breakpoint.Role)
		}
		return roles
	}
	// Calls may be under way already, so only those whose entries were seen count.
	if got, want := roles("add"), []probe.Role{probe.AtReturn, probe.Enters}; !slices.Equal(got, want) {
		t.Errorf("in any process, add has the roles %v, want %v", got, want)
	}
	s.startSuspended("./program 1")
	for function, want := range map[string][]probe.Role{
		"add":        {probe.AtReturn},
		"forwards":   {probe.TracksToCallee, probe.AtReturn, probe.Idle},
		"dispatches": {probe.TracksToCaller, probe.AtCaller, probe.JumpsPastCall, probe.AtCall},
	} {
		if got := roles(function); !slices.Equal(got, want) {
			t.Errorf("%s has the roles %v, want %v", function, got, want)
		}
	}
}

// withEachLink runs a test with multi-attach links, where the kernel has them, and with perf events.
func withEachLink(t *testing.T, test func(*testing.T, *testSet)) {
	buildProgram(t)
	t.Run("default", func(t *testing.T) { test(t, newTestSet(t)) })
	t.Run("perf events", func(t *testing.T) { test(t, newTestSet(t, features.UprobeMulti)) })
}

func TestUprobeFires(t *testing.T) {
	withEachLink(t, func(t *testing.T, s *testSet) {
		s.attach("uprobe:./program:add|main", counting{anyProcess: true}).wantHits(5+1, runProgram(t, 5))
	})
}

func TestUprobeFiresOnlyInTheChosenProcess(t *testing.T) {
	withEachLink(t, func(t *testing.T, s *testSet) {
		command := s.startSuspended("./program 3")
		c := s.attach("uretprobe:./program:add", counting{anyProcess: true})
		runProgram(t, 100)()
		command.Resume()
		must(t, command.Failure())
		if hits, bound := c.hits(), c.BoundThread(command.PID()); hits != 3 || bound != command.PID() {
			t.Errorf("got %d hits through thread %d, want 3 through %d", hits, bound, command.PID())
		}
	})
}

func TestAFileThatComesLaterIsOfferedOnce(t *testing.T) {
	s := newTestSet(t)
	buildProgram(t)
	s.choose(os.Getpid())
	s.wantProbes("uprobe:./late*:add")
	interest := s.Interest()
	fixture.Run(t, ".", "cp program later")
	offers := func(name string) (count int) {
		file, err := (*elffile.View)(nil).Open(absolute(name))
		must(t, err)
		defer file.Close()
		s.Offer(interest, file, os.Getpid(), func() bool {
			count++
			s.wantProbes("uprobe:./late*:add", "uprobe:"+file.Path+":add")
			return true
		})
		return count
	}
	if got := []int{offers("twin"), offers("later"), offers("later")}; !slices.Equal(got, []int{0, 1, 0}) {
		t.Errorf("another file, the file and the file again were offered %v times", got)
	}
}
