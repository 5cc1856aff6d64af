package fanotify

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sonde/usym/guarded"
	"sonde/usym/procfs"
)

const opens = unix.FAN_OPEN_PERM | unix.FAN_OPEN_EXEC_PERM

// The kernel opens each file for sonde too, and refuses the process if that fails. On these
// file systems it cannot. A server, as of NFS or FUSE, may turn root away.
var localSystems = []string{
	"bcachefs", "btrfs", "erofs", "ext2", "ext3", "ext4", "f2fs", "overlay", "ramfs", "rootfs", "squashfs", "tmpfs", "xfs", "zfs",
}

type mount struct {
	point, system string
	noExec        bool
}

// readMounts reads a process's table, in which a mount comes after those that it covers.
func readMounts(table *os.File) (mounts []mount, err error) {
	text, err := io.ReadAll(io.NewSectionReader(table, 0, 1<<30))
	escape := regexp.MustCompile(`\\[0-7]{3}`)
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(line, " "); len(fields) > 3 {
			point := escape.ReplaceAllStringFunc(fields[1], func(octal string) string {
				character, _ := strconv.ParseUint(octal[1:], 8, 8)
				return string([]byte{byte(character)})
			})
			mounts = append(mounts, mount{point, fields[2], slices.Contains(strings.Split(fields[3], ","), "noexec")})
		}
	}
	return mounts, err
}

// markMounts has a group told of the opens on a process's local mounts. It returns their table,
// which can be read even when the process has gone.
func markMounts(group, pid int) (*os.File, error) {
	table, err := os.Open(procfs.Folder(pid) + "/mounts")
	if err != nil {
		return nil, err
	}
	mounts, err := readMounts(table)
	for i, m := range mounts {
		covered := slices.ContainsFunc(mounts[i+1:], func(later mount) bool { return later.point == m.point })
		if err == nil && !covered && !m.noExec && slices.Contains(localSystems, m.system) {
			err = mark(group, procfs.Root(pid)+m.point)
		}
	}
	if err != nil {
		return nil, errors.Join(err, table.Close())
	}
	return table, nil
}

func mark(group int, path string) error {
	place, err := guarded.Locate(path)
	if err != nil {
		return nil // The command cannot reach it either.
	}
	defer unix.Close(place)
	if err := unix.FanotifyMark(group, unix.FAN_MARK_ADD|unix.FAN_MARK_MOUNT, opens, unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", place)); err != nil {
		return fmt.Errorf("fanotify: %w", err)
	}
	return nil
}

// differentMounts returns the points at which a table differs from sonde's own. Where mounts
// are shared, as systemd makes them, the kernel keeps the two alike.
func differentMounts(table *os.File) (points []string) {
	own, err := os.Open("/proc/self/mounts")
	if err != nil {
		return nil
	}
	defer own.Close()
	surplus := map[mount]int{}
	for sign, table := range map[int]*os.File{1: table, -1: own} {
		mounts, _ := readMounts(table)
		for _, m := range mounts {
			surplus[m] += sign
		}
	}
	for m, count := range surplus {
		if count != 0 {
			points = append(points, m.point)
		}
	}
	slices.Sort(points)
	return slices.Compact(points)
}
