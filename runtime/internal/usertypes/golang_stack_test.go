package usertypes

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"sonde/tests/fixture"
	"sonde/usym/code"
)

var stackTypes = []reflect.Type{
	reflect.TypeFor[bool](), reflect.TypeFor[int8](), reflect.TypeFor[int16](), reflect.TypeFor[int32](), reflect.TypeFor[int](),
	reflect.TypeFor[float32](), reflect.TypeFor[string](), reflect.TypeFor[[]int](), reflect.TypeFor[*int](), reflect.TypeFor[error](),
	reflect.TypeFor[[3]int8](), reflect.TypeFor[struct{ A, B int16 }](), reflect.TypeFor[struct {
		A int8
		B string
	}](),
}

// randomFunction returns the source of a function, and where its parameters and its first result lie.
func randomFunction(random *rand.Rand, name string) (source string, offsets map[string]int64) {
	var parameters, results, body []string
	var fields []reflect.StructField
	offsets = map[string]int64{}
	for i := range random.IntN(6) {
		t, parameter := stackTypes[random.IntN(len(stackTypes))], fmt.Sprintf("%c%d", 'a'+random.IntN(26), i)
		switch random.IntN(8) {
		case 0:
			parameter = "_"
		case 1: // unused
		case 2:
			body = append(body, "sink = &"+parameter)
		default:
			body = append(body, "sink = "+parameter)
		}
		parameters, fields = append(parameters, fmt.Sprint(parameter, " ", t)), append(fields, reflect.StructField{Name: fmt.Sprint("F", i), Type: t})
		offsets[parameter] = word + int64(reflect.StructOf(fields).Field(i).Offset)
	}
	offsets["retval"] = int64(roundUp(int(reflect.StructOf(fields).Size()), word))
	var values []string
	for i, named := 1+random.IntN(2), random.IntN(2) == 0; i > 0; i-- {
		t, result := stackTypes[random.IntN(len(stackTypes))], fmt.Sprint("result", i)
		if values = append(values, result); named {
			results = append(results, fmt.Sprint(result, " ", t))
		} else {
			results, body = append(results, t.String()), append(body, fmt.Sprint("var ", result, " ", t))
		}
		if random.IntN(4) == 0 {
			body = append(body, "sink = &"+result)
		}
	}
	return fmt.Sprintf("func %s(%s) (%s) { %s; return %s }\nfunc init() { sink = %[1]s }\n", name,
		strings.Join(parameters, ", "), strings.Join(results, ", "), strings.Join(body, "; "), strings.Join(values, ", ")), offsets
}

func TestGoStackPlacesAreRightOrRefused(t *testing.T) {
	random, source := rand.New(rand.NewPCG(1, 2)), "package main\nvar sink interface{}\nfunc main() { println(sink) }\n"
	want := map[string]map[string]int64{}
	for i := range 400 {
		function, offsets := randomFunction(random, fmt.Sprint("f", i))
		source, want[fmt.Sprint("main.f", i)] = source+function, offsets
	}
	for _, command := range fixture.OlderGos(t) {
		folder := t.TempDir()
		if err := os.WriteFile(filepath.Join(folder, "main.go"), []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
		fixture.Run(t, folder, command+" build -o program")
		f := fixture.Open(t, folder, "program")
		b, g := Open(f, nil), code.OpenGo(f)
		defer b.Close()
		placed, all := 0, 0
		for _, function := range g.Functions("main.f") {
			if g.Convention(function.Address) != code.OnStack {
				continue
			}
			signature, err := b.GoStackSignature(function.Address, g.ArgumentBytes(function.Address))
			if err != nil {
				t.Fatal(err)
			}
			if signature.Result != nil {
				signature.Result.Name = "retval"
				signature.Args = append(signature.Args, *signature.Result)
			}
			for _, arg := range signature.Args {
				offset, known := want[function.Name][arg.Name]
				if all++; arg.Err != nil || !known { // Before Go 1.10, results pass for parameters.
					continue
				}
				if placed++; arg.Offset != offset {
					t.Errorf("%s: %s of %s is at %d, not at %d", command, arg.Name, function.Name, offset, arg.Offset)
				}
			}
		}
		if t.Logf("%s: %d of %d placed", command, placed, all); command == "go1.15" && placed < 1000 {
			t.Error("too few")
		}
	}
}
