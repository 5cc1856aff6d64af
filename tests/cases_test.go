// Package tests runs sonde on the real kernel. Each file under cases/ is one testscript,
// with the commands of commands_test.go added. README.md describes them.
package tests

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"sonde/bpf/features"
	"sonde/tests/need"
)

var (
	binary = flag.String("sonde", "", "the `program` to test, in place of a new build")
	guest  = flag.Bool("guest", false, "also run the cases that affect the whole machine")
	update = flag.Bool("update", false, "rewrite the expected files of failing cmp commands")
)

// lockdownCases run only in a guest, and last, since nothing can be traced after them.
const lockdownCases = "cases/lockdown"

// guestCases affect the whole machine.
var guestCases = []string{"cases/guest", "cases/machine", "cases/engines", lockdownCases}

func TestCases(t *testing.T) {
	need.Root(t)
	need.Program(t, "gcc")
	workloads, err := filepath.Abs("workloads")
	if err != nil {
		t.Fatal(err)
	}
	programs := install(t)
	caches, _ := os.UserCacheDir()
	goCache := cmp.Or(os.Getenv("GOCACHE"), filepath.Join(caches, "go-build")) // so that a case does not rebuild Go's library
	folders, _ := filepath.Glob("cases/*")
	folders = append(slices.DeleteFunc(folders, func(folder string) bool { return folder == lockdownCases }), lockdownCases)
	for _, folder := range folders {
		if *guest || !slices.Contains(guestCases, folder) {
			t.Run(filepath.Base(folder), func(t *testing.T) {
				runCases(t, testscript.Params{
					Dir:                 folder,
					Cmds:                commands(workloads, programs),
					Condition:           condition,
					UpdateScripts:       *update,
					RequireExplicitExec: true,
					Setup: func(env *testscript.Env) error {
						env.Setenv("PATH", programs+string(os.PathListSeparator)+env.Getenv("PATH"))
						env.Setenv("GOCACHE", goCache)
						env.Setenv("RUSTUP_HOME", cmp.Or(os.Getenv("RUSTUP_HOME"), os.ExpandEnv("$HOME/.rustup")))
						env.Setenv("SOURCE", filepath.Join(workloads, "../.."))
						s := &state{t: env.T().(testing.TB), processes: map[string]*process{}}
						env.Values[caseKey{}] = s
						shareMachine(env, s)
						watchForRaces(env)
						return nil
					},
				})
			})
		}
	}
}

// install returns a folder that holds the sonde under test.
func install(t testing.TB) string {
	folder := t.TempDir()
	target := filepath.Join(folder, "sonde")
	command := exec.Command("cp", *binary, target)
	if *binary == "" {
		command = exec.Command("go", "build", "-race="+strconv.FormatBool(racing()), "-o", target, "sonde/cmd/sonde")
		if !racing() { // The detector needs cgo.
			command.Env = append(os.Environ(), "CGO_ENABLED=0")
		}
	}
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return folder
}

// condition makes each feature of --info a condition, such as [uprobe_multi], and adds a few.
func condition(name string) (bool, error) {
	if name == "guest" {
		return *guest, nil
	}
	if name == "preemptible_tracepoints" { // as those of system calls are from Linux 7.2
		symbols, err := os.ReadFile("/proc/kallsyms")
		return bytes.Contains(symbols, []byte(" trace_call_bpf_faultable\n")), err
	}
	if name == "race" {
		return racing(), nil
	}
	if !slices.ContainsFunc(features.Trials(), func(trial features.Trial) bool { return string(trial.Feature) == name }) {
		return false, fmt.Errorf("unknown condition %q", name)
	}
	set, err := features.New()
	return err == nil && set.Has(features.Feature(name)), err
}
