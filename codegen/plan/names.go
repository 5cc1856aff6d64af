package plan

// A CgroupName is a builtin such as pod_name. Programs find its text in a kernel map, under the id
// of the thread's cgroup, where the runtime puts it a moment after the cgroup is made.
//
// Until then a string that is only printed, or is a key of an Accumulated map, gets a stand-in: the
// Mark, the cgroup's id, and zeros. The runtime replaces that with the name. Any other use skips its event.
type CgroupName struct {
	Builtin string
	// Map is the name of the kernel map, which the runtime declares. Its values have Size bytes.
	Map  string
	Size int
	// Mark is a secret of the run, and has no zero byte, so no other string starts with it.
	Mark uint64
}

// StandInSize is that of the Mark and the id.
const StandInSize = 16
