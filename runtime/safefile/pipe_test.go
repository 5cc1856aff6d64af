package safefile

import (
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAPipeThatBecomesNonBlockingTakesEverything(t *testing.T) {
	const size = 16 << 20
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		t.Fatal(err)
	}
	reader, file := os.NewFile(uintptr(ends[0]), "reader"), Continue(os.NewFile(uintptr(ends[1]), "writer"))
	defer reader.Close()
	if err := unix.SetNonblock(ends[1], true); err != nil {
		t.Fatal(err)
	}
	read := make(chan int64)
	go func() {
		n, _ := io.Copy(io.Discard, reader)
		read <- n
	}()
	written, err := file.Write(make([]byte, size))
	file.Close()
	if n := <-read; err != nil || written != size || n != size {
		t.Errorf("wrote %d bytes and read %d: %v", written, n, err)
	}
}
