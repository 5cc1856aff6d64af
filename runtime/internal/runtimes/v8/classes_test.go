package v8

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"
)

// In each source, a function starts after the "@".
func TestAFunctionHasTheClassThatItIsWrittenIn(t *testing.T) {
	for source, want := range map[string]string{
		"class A { m@() {} }": "A",
		"class Größe extends f({ g() {} }) { static *#m@() {} }":                    "Größe",
		"class A extends f({ g@() {} }) {}":                                         "",
		"class A { m() { function f@() {} } }":                                      "",
		"class A { m() { return class B { n@() {} }; } }":                           "B",
		"class A { m() { return class { n@() {} }; } }":                             "",
		"class A { m() { class B {} } n@() {} }":                                    "A",
		"class A { constructor@() {} }":                                             "",
		"class A { f = @x => x; }":                                                  "A",
		"class A {} function f@() {}":                                               "",
		"var A = class extends B { m@() {} }":                                       "A",
		"a.class\nif (b) { f@() }":                                                  "",
		"x = { class: 1, y: { m@() {} } }":                                          "",
		"A.prototype.m = function m@() {}":                                          "A",
		"#!/bin/node }\nclass A { m@() {} }":                                        "A",
		"class A { m() { '}\\''; \"}\"; /* } */ } // }\n n@() {} }":                 "A",
		"class A { m() { `}${{ a: `}` }}}\\${`; } n@() {} }":                        "A",
		"class A { m() { if (a) /}/.test(b); return /[/}]\\/}/; } n@() {} }":        "A",
		"class A { m() { (a) / (b / c); a++ / (b / c); a.in / (b / c); } n@() {} }": "A",
		"class A { m@() { `cut short":                                               "A",
		"class A { m@() { ) } }":                                                    "",
	} {
		before, after, _ := strings.Cut(source, "@")
		if got := findMembers(utf16.Encode([]rune(before + after)))[int32(len([]rune(before)))]; got != want {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}

func TestAnyTextIsScanned(t *testing.T) {
	pieces := strings.Fields("class A { } ( ) [ ] ` ${ ' / /* */ // \\ = . prototype function ++ #!")
	random := rand.New(rand.NewPCG(3, 4))
	for range 20000 {
		var source string
		for range random.IntN(12) {
			source += pieces[random.IntN(len(pieces))] + []string{"", " ", "\r\n"}[random.IntN(3)]
		}
		for position, class := range findMembers(utf16.Encode([]rune(source))) {
			if int(position) >= len(source) || !strings.Contains(source, class) {
				t.Fatalf("%q has a member of %q at %d", source, class, position)
			}
		}
	}
}
