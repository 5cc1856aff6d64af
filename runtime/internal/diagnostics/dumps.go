package diagnostics

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
)

// The stages that -d dumps. Their names are bpftrace's.
const (
	Tree      = "ast"
	Types     = "types"
	IR        = "codegen"
	Optimised = "codegen-opt"
	Listing   = "dis"
	Verifier  = "verifier"
	all       = "all"
)

// Stages lists the values of -d.
func Stages() []string { return []string{Tree, Types, IR, Optimised, Listing, Verifier, all} }

// Dumps is the writer for what -d asks for. It writes until that fails, and keeps the error.
type Dumps struct {
	to     io.Writer
	stages []string

	mu  sync.Mutex
	err error
}

// NewDumps fails for a stage that is not one of Stages.
func NewDumps(to io.Writer, stages []string) (*Dumps, error) {
	for _, stage := range stages {
		if !slices.Contains(Stages(), stage) {
			return nil, fmt.Errorf("-d: no stage %q: use %s", stage, strings.Join(Stages(), ", "))
		}
	}
	return &Dumps{to: to, stages: stages}, nil
}

// Shows reports whether a stage is to be dumped.
func (d *Dumps) Shows(stage string) bool {
	return slices.Contains(d.stages, stage) || slices.Contains(d.stages, all)
}

// Dump writes one dump under its title.
func (d *Dumps) Dump(title string, body any) { fmt.Fprintf(d, "%s:\n%v\n", title, body) }

func (d *Dumps) Write(p []byte) (n int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err == nil {
		n, d.err = d.to.Write(p)
	}
	return n, d.err
}

// DumpError returns the first failure to write a dump.
func (d *Dumps) DumpError() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.err
}
