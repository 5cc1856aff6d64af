package runtimes

import (
	"io"
	"strings"

	"sonde/usym/elffile"
)

// ReadSource returns the start of a file as a process sees it or, once that has gone, as sonde does. It is empty
// for one that cannot be read. The process has chosen the path, so the caller checks that the text is what it ran.
func ReadSource(pid int, path string, maxBytes int64) string {
	if !strings.HasPrefix(path, "/") {
		return ""
	}
	view, _ := elffile.OpenView(pid)
	defer view.Close()
	file, err := view.OpenRegular(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	source, _ := io.ReadAll(io.NewSectionReader(file, 0, maxBytes)) // After an error it is cut short, as at the bound.
	return string(source)
}
