package output

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"sonde/codegen/plan"
	"sonde/runtime/internal/formats"
	"sonde/runtime/internal/values"
	"sonde/usym/guarded"
)

// catPatience is how long cat waits for a file that can block.
const catPatience = 50 * time.Millisecond

// compileCat warns once of a file that is too long. That comes before the text, which may stop within a line.
func (p *Printer) compileCat(pathOf func(record []byte) string) func(record []byte) {
	warned := false
	warnOfCut := func(path string) {
		if !warned {
			warned = true
			p.renderer.Warn(fmt.Sprintf("cat prints only the first %d bytes of '%s', as of any long file. Raise max_cat_bytes",
				p.options.Settings.MaxCatBytes, values.Printable(path)))
		}
	}
	return func(record []byte) { p.cat(pathOf(record), warnOfCut) }
}

// cat may be given a path by a traced process. A FIFO, a terminal or a file system that
// does not answer must not stall the run.
func (p *Printer) cat(path string, warnOfCut func(path string)) {
	limit := int64(p.options.Settings.MaxCatBytes)
	text, err := guarded.Call(func() ([]byte, error) {
		file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		_ = file.SetReadDeadline(time.Now().Add(catPatience)) // a regular file takes none, and needs none
		return io.ReadAll(io.LimitReader(file, limit+1))
	})
	if int64(len(text)) > limit {
		warnOfCut(path)
		text = text[:limit]
	}
	if err == nil || len(text) > 0 {
		p.emit(plan.Cat, p.renderer.AppendTraced(p.text[:0], text))
	}
	if err != nil {
		verb, cause := describeFailure(err)
		p.streams.Messagef("ERROR: failed to %s file '%s' (%s)", verb, values.Printable(path), cause)
	}
}

func describeFailure(err error) (verb, cause string) {
	var failure *os.PathError
	if !errors.As(err, &failure) {
		return "read", err.Error()
	}
	if number := syscall.Errno(0); errors.As(err, &number) {
		return failure.Op, formats.Strerror(number)
	}
	return failure.Op, failure.Err.Error()
}
