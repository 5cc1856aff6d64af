package cdecl

import (
	_ "embed"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"modernc.org/cc/v4"

	"sonde/lang/diag"
	"sonde/lang/host"
	"sonde/lang/processor"
)

// The limits of one script's C, headers included.
const (
	maxIncludeDepth = 200
	maxIncludes     = 100_000
	maxHeaderBytes  = 16 << 20
	maxNesting      = 1000 // brackets within brackets
	// Macro expansion is counted in tokens read.
	baseExpansion   = 2_000_000
	kernelExpansion = 200_000_000 // with the kernel's headers in full
)

//go:embed predefined.h
var predefined string

// marker starts the pragmas by which the text tells the reader where cc has got to.
const marker = "sonde"

// A source is a text as cc sees it: some lines of ours, and then the user's.
type source struct {
	span  diag.Span // Site is the script's line that led to a header
	added int       // lines before the span
}

// reader feeds cc with the script's pieces and their headers, and keeps track of where each came from.
type reader struct {
	system host.System
	search searchPath
	pieces []diag.Span

	headers map[string]*source // by the name that cc knows
	packed  enumTypes
	once    map[string]bool // headers that said #pragma once

	piece           *diag.Span // the one being read
	depth, includes int
	refusal         *diag.Diagnostic // a limit or an unreadable file, which cc has no way to report
}

func newReader(pieces []diag.Span, options Options) *reader {
	return &reader{system: options.System, search: newSearchPath(options), pieces: pieces, headers: map[string]*source{}}
}

// run gives step all that cc needs for one pass. standIns is C that comes before the script's.
func (r *reader) run(standIns string, step func(*cc.Config, []cc.Source) error) error {
	r.once, r.depth, r.includes, r.piece = map[string]bool{}, 0, 0, &r.pieces[0]
	config := newConfig()
	config.FS, config.FSOnly, config.PragmaHandler = r, true, r.pragma
	config.SysIncludePaths = r.search.all()
	config.IncludePaths = slices.Concat([]string{"@", "."}, config.SysIncludePaths, []string{"/"}) // cc joins even an absolute name to a folder
	if len(r.search.kernel) > 0 && !r.system.HasKernelTypes() {
		config.ExpansionLimit = kernelExpansion
	}
	sources := []cc.Source{
		{Name: "<predefined>", Value: processor.Host.Compiler.Predefined + predefined},
		{Name: "<kernel>", Value: standIns},
		{Name: pieceMark, Value: r.preamble()},
		// After a stray "*", cc's parser skips to the next name, and never returns if there is none.
		{Name: "<end>", Value: "extern int __end_of_text;\n"},
	}
	var err error
	if r.refusal == nil {
		err = guarded(func() error { return step(config, sources) })
	}
	if r.refusal != nil {
		return r.refusal
	}
	return err
}

func newConfig() *cc.Config {
	abi, _ := cc.NewABI("linux", processor.Host.GOARCH) // cc knows this pair
	return &cc.Config{
		ABI: abi, ABILayout: true, UnsignedEnums: true, Header: true, IgnoreStaticAssert: true, ExpansionLimit: baseExpansion,
	}
}

// pieceName is what cc calls a piece. It lies in the script's folder, where quoted headers are looked for first.
func (r *reader) pieceName(index int) string {
	return filepath.Join(filepath.Dir(r.pieces[index].File.Name), pieceMark+strconv.Itoa(index))
}

const pieceMark = "<script>"

// preamble joins the pieces. Each is named by its index, so that cc's positions lead back to it.
func (r *reader) preamble() string {
	var text strings.Builder
	for i := range r.pieces {
		r.piece = &r.pieces[i]
		piece := r.packed.text(*r.piece)
		r.checkNesting(r.piece.File.Name, piece)
		switch {
		case strings.HasSuffix(r.piece.File.Name, ".h"):
		case strings.HasPrefix(piece, "#"):
			r.checkDirective(piece)
		default:
			piece = withoutEmptyMembers(piece + ";")
		}
		// The second newline ends a line that ends in a backslash.
		fmt.Fprintf(&text, "%s#pragma %s piece %d\n#line 1 %q\n%s\n\n", r.announceBTF(piece), marker, i, r.pieceName(i), piece)
	}
	return text.String()
}

// checkDirective refuses a misspelt preprocessor line, which cc would skip in silence.
func (r *reader) checkDirective(line string) {
	known := strings.Fields("include include_next define undef if ifdef ifndef elif else endif line error warning pragma")
	verb, _ := directive(line)
	if r.refusal == nil && !slices.Contains(known, verb) && strings.TrimSpace(line) != "#" {
		r.refusal = diag.Errorf(*r.piece, "unknown preprocessor directive").Hintf("comments start with //")
	}
}

// announceBTF defines BPFTRACE_HAVE_BTF for a text that asks, so that others do not pay for loading BTF.
func (r *reader) announceBTF(text string) string {
	const name = "BPFTRACE_HAVE_BTF"
	if strings.Contains(text, name) && r.system.HasKernelTypes() {
		return "#define " + name + " 1\n"
	}
	return ""
}

// checkNesting bounds the recursion of cc's parsers.
func (r *reader) checkNesting(name, text string) {
	depth := 0
	for i := range len(text) {
		switch text[i] {
		case '(', '[', '{':
			if depth++; depth > maxNesting {
				r.refuse("%s nests brackets deeper than the limit of %d", name, maxNesting)
				return
			}
		case ')', ']', '}':
			depth = max(0, depth-1)
		}
	}
}

func (r *reader) refuse(format string, args ...any) {
	if r.refusal == nil {
		r.refusal = diag.Errorf(*r.piece, format, args...)
	}
}

// pragma follows our markers, and does the work of #pragma once.
func (r *reader) pragma(tokens []cc.Token) error {
	switch first := tokens[0].SrcStr(); {
	case first == "once":
		r.once[tokens[0].Position().Filename] = true
	case first != marker || len(tokens) < 2:
	case tokens[1].SrcStr() == "enter":
		return r.enter(tokens[0].Position().Filename)
	case tokens[1].SrcStr() == "leave":
		r.depth--
	default:
		if i, err := strconv.Atoi(tokens[len(tokens)-1].SrcStr()); err == nil && i < len(r.pieces) {
			r.piece = &r.pieces[i]
		}
	}
	return nil
}

func (r *reader) enter(name string) error {
	switch r.includes++; {
	case r.depth >= maxIncludeDepth:
		r.refuse("includes are nested deeper than the limit of %d, at %s", maxIncludeDepth, filepath.Base(name))
	case r.includes > maxIncludes:
		r.refuse("there are more includes than the limit of %d", maxIncludes)
	}
	if r.refusal != nil || r.once[name] {
		return cc.SkipSource
	}
	r.depth++
	return nil
}
