// Package engines tells which container a cgroup is, without a word to the engine that runs it.
//
// The cgroup's name gives the id and says which engine made it. The names come from files that the
// engine writes before it starts the OCI runtime, and so before there is a cgroup. They are sought
// in sonde's own root, and then in that of process 1, which is the host's if sonde is in a container.
//
// The cgroup's place says whose files to believe: a user's for what systemd has delegated to that
// user, and root's for all the rest.
package engines

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A Container has the names that docker ps or kubectl shows. A rootless engine's are any text.
type Container struct{ ID, Name, Image, Pod, Namespace string }

const (
	idLength = 64
	// maxText bounds each of a container's names, which the caller keeps.
	maxText = 512
	// sandboxName is what the kubelet's engines call the container that holds a pod's namespaces.
	sandboxName = "POD"
)

// An engine looks in its files for the container with an id, whose cgroup has that path.
type engine func(f files, id, cgroup string) (Container, bool)

var byPrefix = map[string][]engine{
	"":                {docker, containerd},
	"docker-":         {docker},
	"cri-containerd-": {containerd},
	"nerdctl-":        {containerd},
	"crio-":           {crio},
	"libpod-":         {podman},
	"libpod-payload-": {podman}, // --cgroups=split, as in a Quadlet's unit
}

// Prefixes are what engines write before the 64 digits in a cgroup's name, which may end in ".scope".
// Describe also knows "SLICE:cri-containerd:ID" and its like, which have no fixed prefix.
var Prefixes = slices.Sorted(maps.Keys(byPrefix))

// Describe says whether the last part of a path, as /proc/PID/cgroup shows it, is a container's own
// cgroup, and names it. Fields that cannot be found are empty. It is safe for concurrent use.
func Describe(cgroupPath string) (Container, bool) {
	return describe(cgroupPath, "/", "/proc/1/root")
}

func describe(cgroup string, roots ...string) (Container, bool) {
	id, candidates := parseName(path.Base(cgroup))
	certain := candidates != nil
	switch parent := path.Dir(cgroup); {
	case id == path.Base(cgroup) && path.Base(parent) == "libpod_parent":
		return Container{}, false // A pod of podman's has such an id too.
	case !certain && mayBeTask(cgroup):
		id, candidates = path.Base(cgroup), []engine{containerdTask}
	}
	for _, root := range roots {
		for _, find := range candidates {
			if c, found := find(files{root, owner(cgroup)}, id, cgroup); found {
				return Container{id, clip(c.Name), clip(c.Image), clip(c.Pod), clip(c.Namespace)}, true
			}
		}
	}
	if !certain {
		return Container{}, false
	}
	return Container{ID: id}, true
}

// parseName returns the id in a cgroup's name, and the engines that make such names.
func parseName(name string) (string, []engine) {
	// A runtime that does not use systemd takes a name that was meant for it as it is.
	if _, rest, found := strings.Cut(name, ".slice:"); found {
		name = strings.Replace(rest, ":", "-", 1)
	}
	prefix, id := cutID(strings.TrimSuffix(name, ".scope"))
	if id == "" {
		return "", nil
	}
	return id, byPrefix[prefix]
}

// cutID takes the id off the end of a text. The id is empty if there is none.
func cutID(text string) (before, id string) {
	at := len(text) - idLength
	if at < 0 || strings.Trim(text[at:], "0123456789abcdef") != "" {
		return text, ""
	}
	return text[:at], text[at:]
}

// owner returns the user to whom systemd has delegated a cgroup, or else root. The outermost
// user counts, since the names below are that user's to choose.
func owner(cgroup string) uint32 {
	_, rest, _ := strings.Cut(cgroup, ".slice/user@")
	number, _, _ := strings.Cut(rest, ".service/")
	uid, err := strconv.ParseUint(number, 10, 32)
	if err != nil {
		return 0
	}
	return uint32(uid)
}

func clip(text string) string { return strings.Clone(text[:min(len(text), maxText)]) }
