package unwind_test

import (
	"testing"

	"sonde/tests/stepping"
)

const (
	gcc          = "gcc -O2 -o program "
	contexts     = `context|longjmp`
	withoutRules = "-fno-asynchronous-unwind-tables "
)

var steppingCases = map[string]stepping.Case{
	"dynamic, lazy binding":   {Build: gcc + "$SRC/shapes.c -Wl,-z,lazy", FromStart: true, Switches: `ld-linux|^_dl_|^_rtld`, Reaches: "compare main"},
	"static":                  {Build: gcc + "$SRC/shapes.c -static", FromStart: true, Reaches: "use variable realigned main _start"},
	"lld":                     {Build: gcc + "$SRC/shapes.c -fuse-ld=lld -Wl,-z,lazy", Reaches: "compare main"},
	"debug_frame":             {Build: gcc + "$SRC/shapes.c -g " + withoutRules, Reaches: "use variable realigned main"},
	"no rules":                {Build: gcc + "$SRC/shapes.c " + withoutRules, Reaches: "use variable realigned main"},
	"glibc, its rules hidden": {Build: gcc + "$SRC/library.c -static -Wl,--no-eh-frame-hdr; objcopy --rename-section .eh_frame=.hidden program", Reaches: "malloc regcomp main _start", Learns: 1000},
	"frame pointers":          {Build: gcc + "$SRC/shapes.c -DPLAIN -O0 " + withoutRules, Reaches: "use variable main"},
	"assembly":                {Build: gcc + "$SRC/arithmetic.c -l:libgmp.so.10 -Wl,-z,now", Reaches: "__gmpz_mul main"},
	"generated code":          {Build: gcc + "$SRC/generated.c -l:libpcre2-8.so.0 -Wl,-z,now", Subroutines: true, Reaches: "pcre2_jit_match_8 main"},
	"signals":                 {Build: gcc + "$SRC/signals.c -Wl,-z,now", Switches: contexts, Reaches: "nested outer interrupted main"},
	"threads":                 {Build: gcc + "$SRC/threads.c -static", Reaches: "work start_thread"},
	"coroutines":              {Build: gcc + "$SRC/coroutines.c -Wl,-z,now", Switches: contexts, Reaches: "yield coroutine"},
	"exceptions":              {Build: "g++ -O2 -o program $SRC/exceptions.cc -static", Switches: `^(_Unwind_R|uw_install)`, Rewrites: `^(_Unwind_R|uw_install)`, Reaches: "__cxa_throw main"},
	"musl, signals":           {Build: "musl-" + gcc + "$SRC/signals.c -static", FromStart: true, Switches: contexts + `|^_start`, Rewrites: `sigsetjmp|^longjmp`, Reaches: "nested outer interrupted main"},
}

func TestEveryInstruction(t *testing.T) { stepping.Run(t, steppingCases) }
