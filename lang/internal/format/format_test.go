package format

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/participle/v2/lexer"
	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"sonde/lang/diag"
	"sonde/lang/internal/syntax"
)

func TestLayout(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/layout.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(archive.Files); i += 2 {
		in, want := archive.Files[i], archive.Files[i+1]
		got, err := Script(diag.NewFile(in.Name, string(in.Data)))
		if diff := cmp.Diff(string(want.Data), got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", in.Name, err, diff)
		}
	}
}

func TestRefusals(t *testing.T) {
	for script, want := range map[string]string{
		"begin { 1 + }": "expected expression",
		"begin { " + strings.Repeat("!", 300) + "1 }": "cannot format x.bt: brackets are nested deeper",
	} {
		if _, err := Script(diag.NewFile("x.bt", script)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %v, want %s", script, err, want)
		}
	}
}

// projectScripts returns the project's .bt files, and the files and one-liners of its cases, if they parse.
func projectScripts(t *testing.T) []*syntax.Script {
	var scripts []*syntax.Script
	add := func(name, text string) {
		if script, errs := syntax.Parse(diag.NewFile(name, text)); errs == nil {
			scripts = append(scripts, script)
		}
	}
	oneLiner := regexp.MustCompile(`-e '([^'\n]*)'`)
	err := filepath.WalkDir("../../..", func(path string, _ fs.DirEntry, err error) error {
		kind := filepath.Ext(path)
		if err != nil || kind != ".bt" && kind != ".txtar" {
			return err
		}
		content, err := os.ReadFile(path)
		if kind == ".bt" {
			add(path, string(content))
			return err
		}
		for _, match := range oneLiner.FindAllSubmatch(content, -1) {
			add(path, string(match[1]))
		}
		for _, file := range txtar.Parse(content).Files {
			if filepath.Ext(file.Name) == ".bt" {
				add(path+"/"+file.Name, string(file.Data))
			}
		}
		return err
	})
	if err != nil || len(scripts) < 100 {
		t.Fatalf("found %d scripts: %v", len(scripts), err)
	}
	return scripts
}

func TestEveryScriptOfTheProject(t *testing.T) {
	for _, script := range projectScripts(t) {
		checkRoundTrip(t, script)
	}
}

func TestCommentsAnywhere(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, script := range projectScripts(t) {
		var text strings.Builder
		done := 0
		for _, item := range script.Items {
			for _, token := range reflect.ValueOf(item).Elem().FieldByName("Tokens").Interface().([]lexer.Token) {
				if at := token.Pos.Offset; random.IntN(6) == 0 {
					form := []string{" /* %d */ ", " // %d\n", "\n\n// %d\n", " /* %d\n */"}[random.IntN(4)]
					text.WriteString(script.File.Text[done:at] + fmt.Sprintf(form, at))
					done = at
				}
			}
		}
		commented, errs := syntax.Parse(diag.NewFile(script.File.Name, text.String()+script.File.Text[done:]))
		if errs != nil {
			t.Fatal(errs)
		}
		checkRoundTrip(t, commented)
	}
}

func TestRandomExpressions(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	leaves := strings.Fields(`1 $a @m A "s" pid $1 a_name_that_is_long_enough_to_wrap`)
	forms := strings.Split("(_)|(_)|-_|- _|!_|*_|~_|++_|_++|_.f|_->g|_.0|_[_]|@k[_, _]|f(_, _)|(_,)|(_, _)|(a=_)|(int8)_|(T)_|(T *)_|comptime _|"+
		"_ + _|_ - _|_ * _|_ / _|_ << _|_ & _|_ == _|_ < _|_ && _|_ ? _ : _|_ ?: _|{ _ }|{ _; _ }|{ _; }|if (_) { _ } else { _ }", "|")
	var expr func(depth int) string
	expr = func(depth int) string {
		if depth == 0 {
			return leaves[random.IntN(len(leaves))]
		}
		parts := strings.Split(forms[random.IntN(len(forms))], "_")
		text := parts[0]
		for _, part := range parts[1:] {
			text += expr(random.IntN(depth)) + part
		}
		return text
	}
	checked := 0
	for range 1000 {
		text := fmt.Sprintf("begin /%s/ { %s; for $i : %s..%s {} }", expr(3), expr(5), expr(2), expr(2))
		if script, errs := syntax.Parse(diag.NewFile("random", text)); errs == nil {
			checkRoundTrip(t, script)
			checked++
		}
	}
	if checked < 500 {
		t.Errorf("only %d scripts parse", checked)
	}
}

// checkRoundTrip checks that formatting keeps the tree and the comments, and that doing it again changes nothing.
func checkRoundTrip(t *testing.T, script *syntax.Script) {
	t.Helper()
	once, err := Script(script.File)
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, script.File.Text)
	}
	after, _ := syntax.Parse(diag.NewFile(script.File.Name, once))
	twice, _ := Script(after.File)
	for what, diff := range map[string]string{
		"a second pass": cmp.Diff(once, twice),
		"the meaning":   cmp.Diff(meaning(reflect.ValueOf(script.Items), true), meaning(reflect.ValueOf(after.Items), true)),
		"the comments":  cmp.Diff(commentWords(script), commentWords(after)),
	} {
		if diff != "" {
			t.Fatalf("%s: %s differs:\n%s\nin:\n%s", script.File.Name, what, diff, script.File.Text)
		}
	}
}

func commentWords(script *syntax.Script) (words [][]string) {
	for _, c := range script.Comments {
		words = append(words, strings.Fields(script.File.Text[c.Start:c.End]))
	}
	return words
}

// meaning spells a tree without positions, parentheses, or semicolons that make no difference.
// yields is whether v, if it is a block, may have a value.
func meaning(v reflect.Value, yields bool) string {
	switch v.Kind() {
	case reflect.Interface, reflect.Pointer:
		if v.IsNil() {
			return "nil"
		}
		return meaning(v.Elem(), yields)
	case reflect.Slice:
		text := "["
		for i := range v.Len() {
			text += meaning(v.Index(i), true) + " "
		}
		return text + "]"
	case reflect.Struct:
	default:
		return fmt.Sprint(v)
	}
	text := v.Type().Name() + "{"
	switch node := v.Interface().(type) {
	case syntax.Node, syntax.Terminator:
		return ""
	case syntax.Paren:
		return meaning(reflect.ValueOf(node.X), true)
	case syntax.CText:
		return strings.TrimSuffix(node.Text, ";")
	case syntax.Block:
		text += fmt.Sprint(yields && endsInValue(node))
	}
	for field, value := range v.Fields() {
		if field.Name != "Semicolon" {
			text += meaning(value, field.Name != "Body" || v.Type().Name() == "Macro") + " "
		}
	}
	return text + "}"
}

func endsInValue(b syntax.Block) bool {
	if len(b.Stmts) == 0 {
		return false
	}
	switch last := b.Stmts[len(b.Stmts)-1].(type) {
	case *syntax.Simple:
		return last.Op == "" && !last.End.Semicolon
	case *syntax.Compound:
		return !last.Semicolon
	}
	return false
}
