package golang_test

import (
	"path/filepath"
	"testing"

	"sonde/runtime/internal/runtimes/golang"
	"sonde/tests/fixture"
	"sonde/usym/store"
)

func TestNames(t *testing.T) {
	folder := fixture.Build(t, "go build -o full $SRC/hello.go; strip full -o stripped; cp stripped overwritten", "go", "strip")
	full := fixture.Open(t, folder, "full")
	offset, _ := full.Offset(fixture.Symbol(t, full, "main.hidden").Address)
	files := store.New(store.Options{Lines: true, Names: golang.Names})
	defer files.Close()
	for program, line := range map[string]int{"full": 4, "stripped": 4, "overwritten": 0} {
		file, err := files.Add(fixture.Open(t, folder, program))
		if err != nil {
			t.Fatal(err)
		}
		frame := store.Frame{File: file, Offset: offset}
		if files.Hold(frame); program == "overwritten" {
			fixture.Run(t, folder, ": >overwritten")
		}
		got := files.Name(frame, 1)
		if got.Symbol != "main.hidden" || got.Offset != 0 || got.Line != line || line != 0 && filepath.Base(got.File) != "hello.go" {
			t.Errorf("%s: got %+v", program, got)
		}
	}
}
