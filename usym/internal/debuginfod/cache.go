package debuginfod

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"sonde/usym/elffile"
)

// A cache is a folder with one folder for each build id. An empty file there records a miss.
type cache string

// The names of a debug file. One whose signature should have been checked is kept from
// elfutils, which would take it for checked.
const (
	usual     = "debuginfo"
	unchecked = "debuginfo.unchecked"
)

// A control is a file in the cache that holds a number of seconds.
type control struct {
	name      string
	otherwise int64
}

var (
	missLifetime  = control{"cache_miss_s", 600}
	cleanInterval = control{"cache_clean_interval_s", 86400}
	maxUnusedAge  = control{"max_unused_age_s", 604800}
)

func (c cache) path(names ...string) string { return filepath.Join(string(c), filepath.Join(names...)) }

func (c cache) read(setting control) time.Duration {
	text, _ := os.ReadFile(c.path(setting.name)) // There need be none.
	return seconds(number(string(text), setting.otherwise))
}

func (c cache) open(buildID string) *elffile.File {
	for _, name := range []string{usual, unchecked} {
		if f := openChecked(c.path(buildID, name), buildID); f != nil {
			// Cleaning goes by this time, which not every mount keeps. The cache may be read-only.
			_ = os.Chtimes(c.path(buildID, name), time.Now(), time.Time{})
			return f
		}
	}
	return nil
}

func openChecked(path, buildID string) *elffile.File {
	f, err := elffile.Open(path)
	if err != nil {
		return nil
	}
	if f.Damage != nil || f.BuildID() != buildID {
		f.Close()
		return nil
	}
	return f
}

func (c cache) missedLately(buildID string) bool {
	info, err := os.Stat(c.path(buildID, usual))
	return err == nil && info.Size() == 0 && time.Since(info.ModTime()) < c.read(missLifetime)
}

// put adds a file, whole and passed by check or not at all. It replaces what is there, since that could be a link.
func (c cache) put(buildID, name string, content io.Reader, check func(path string) error) error {
	if err := os.MkdirAll(c.path(buildID), 0o700); err != nil {
		return err
	}
	partial, err := os.CreateTemp(c.path(buildID), usual+".")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	_, err = io.Copy(partial, content)
	if err = errors.Join(err, partial.Close()); err != nil {
		return err
	}
	if err := check(partial.Name()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), c.path(buildID, name))
}

func (c cache) recordMiss(buildID string) error {
	return c.put(buildID, usual, strings.NewReader(""), func(string) error { return nil })
}

// clean removes the debug files that have not been used lately, if it is time to. The time of the
// last cleaning is that of the interval's file. It is only housekeeping, so its errors are dropped.
func (c cache) clean() {
	_ = os.MkdirAll(string(c), 0o700)
	root, err := os.OpenRoot(string(c))
	if err != nil {
		return
	}
	defer root.Close()
	for _, setting := range []control{missLifetime, cleanInterval, maxUnusedAge} {
		if file, err := root.OpenFile(setting.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			fmt.Fprintln(file, setting.otherwise)
			file.Close()
		}
	}
	if last, err := root.Stat(cleanInterval.name); err != nil || time.Since(last.ModTime()) < c.read(cleanInterval) {
		return
	}
	_ = root.Chtimes(cleanInterval.name, time.Now(), time.Now())
	oldest := time.Now().Add(-c.read(maxUnusedAge))
	files, _ := fs.Glob(root.FS(), "*/"+usual+"*")
	for _, file := range files {
		buildID := filepath.Dir(file)
		if info, err := root.Lstat(file); err == nil && strings.Trim(buildID, "0123456789abcdef") == "" &&
			time.Unix(info.Sys().(*syscall.Stat_t).Atim.Unix()).Before(oldest) {
			_ = root.Remove(file)
			_ = syscall.Rmdir(c.path(buildID))
		}
	}
}
