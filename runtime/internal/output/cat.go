package output

import (
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"sonde/runtime/internal/report"
	"sonde/usym/guarded"
)

// catTimeout is how long cat waits for a file that can block.
const catTimeout = 50 * time.Millisecond

// A Cat is one call of cat in a script.
type Cat struct {
	// Limit is how much it prints of a file. It warns once of one that is longer, unless it is Quiet.
	Limit int
	Quiet bool
}

// Cat queues the printing of a file.
func (q *Queue) Cat(call *Cat, path string) {
	q.do(len(path), func(w *writer) error {
		w.cat(call, path)
		return nil
	})
}

// cat may be given a path by a traced process. A FIFO, a terminal or a file system that
// does not answer must not stall the run.
func (w *writer) cat(call *Cat, path string) {
	text, err := guarded.Call(func() ([]byte, error) {
		file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		_ = file.SetReadDeadline(time.Now().Add(catTimeout)) // a regular file takes none, and needs none
		return io.ReadAll(io.LimitReader(file, int64(call.Limit)+1))
	})
	if len(text) > call.Limit {
		if !call.Quiet { // This comes before the text, which may stop within a line.
			w.Messagef("WARNING: cat prints only the first %d bytes of '%s', as of any long file. Raise max_cat_bytes", call.Limit, report.Printable(path))
		}
		text, call.Quiet = text[:call.Limit], true
	}
	if w.options.TextStyle().Terminal {
		text = report.AppendEscaped(nil, text, "\n\t")
	}
	if err == nil || len(text) > 0 {
		w.writeText(report.Cat, text)
	}
	if err != nil {
		verb, cause := describeFailure(err)
		w.Messagef("ERROR: failed to %s file '%s' (%s)", verb, report.Printable(path), cause)
	}
}

func describeFailure(err error) (verb, cause string) {
	var failure *os.PathError
	if !errors.As(err, &failure) {
		return "read", err.Error()
	}
	if number := syscall.Errno(0); errors.As(err, &number) {
		return failure.Op, Strerror(number)
	}
	return failure.Op, failure.Err.Error()
}

// Strerror spells an error number as the C library does.
func Strerror(number syscall.Errno) string {
	if number == 0 {
		return "Success"
	}
	text := number.Error()
	return strings.ToUpper(text[:1]) + text[1:]
}
