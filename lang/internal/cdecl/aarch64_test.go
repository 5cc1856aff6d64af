package cdecl

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sonde/lang/processor"
	"sonde/tests/need"
)

// The cross compiler is asked to confirm what sonde reads from arm64's own headers.
func TestARM64AgreesWithGCC(t *testing.T) {
	gcc := need.Program(t, "aarch64-linux-gnu-gcc")
	libc, err := exec.Command(gcc, "-print-file-name=libc.a").Output()
	if err != nil {
		t.Fatal(err)
	}
	defer func(host *processor.Processor) { processor.Host = host }(processor.Host)
	processor.Host = processor.ARM64

	var c string
	for _, header := range strings.Fields("stdarg stddef limits float wchar math signal fcntl pthread sys/stat sys/epoll sys/user asm/ptrace sys/syscall") {
		c += "#include <" + header + ".h>\n"
	}
	c += "struct own { char c; int : 4; long double wide; va_list list; wchar_t w; char last; long : 0; };\nstruct bits { char c; int : 4; };\n"
	d := mustParse(t, c, Options{IncludeDirs: []string{filepath.Join(filepath.Dir(string(libc)), "../include")}}, nil)
	agree := func(expression string, ours any) {
		c += fmt.Sprintf("_Static_assert((%s) == (%v), \"%[1]s\");\n", expression, ours)
	}
	for _, name := range []string{
		"struct own", "struct bits", "struct stat", "struct epoll_event", "struct user_pt_regs", "struct user_fpsimd_state", "ucontext_t", "pthread_mutex_t",
	} {
		agree("sizeof("+name+")", d.Type(name).Size)
		for _, f := range d.Type(name).Fields() {
			if f.Name != "" {
				agree("offsetof("+name+", "+f.Name+")", f.Offset)
			}
		}
	}
	for _, name := range strings.Fields("CHAR_MIN CHAR_MAX WCHAR_MIN WCHAR_MAX LDBL_MANT_DIG LDBL_DIG DECIMAL_DIG O_DIRECTORY SYS_openat") {
		text, _, err := d.Macro(name)
		if err != nil {
			t.Fatal(err)
		}
		agree(name, text)
	}
	for _, name := range []string{"c", "w"} {
		if f, _ := d.Type("struct own").Field(name); f.Type.Signed {
			t.Errorf("%s is signed", name)
		}
	}
	check := exec.Command(gcc, "-fsyntax-only", "-xc", "-")
	check.Stdin = strings.NewReader(c)
	if output, err := check.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
