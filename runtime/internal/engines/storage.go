package engines

// podman and CRI-O keep their containers with one library, containers/storage.

import (
	"bytes"
	"encoding/json"
	"path"
	"regexp"
	"strings"
	"sync"
)

// driverFolders are those in which a store has its containers, one for each driver.
var driverFolders = []string{"overlay-containers", "vfs-containers", "btrfs-containers", "zfs-containers"}

var storeSetting = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[ \t]*(?:graphroot|runroot)[ \t]*=[ \t]*["']([^"'\n]+)`)
})

// stores returns the folders that last and those that a boot empties: what storage.conf names, and then the defaults.
func stores(f files) (folders []string) {
	settings, defaults := "/etc/containers/storage.conf", []string{"/var/lib/containers/storage", "/run/containers/storage"}
	home := "/root"
	if f.rootless() {
		var found bool
		if home, found = f.home(); !found {
			return nil
		}
		settings, defaults = home+"/.config/containers/storage.conf", []string{home + "/.local/share/containers/storage"}
	}
	for _, match := range storeSetting().FindAllSubmatch(f.read(settings), 2) {
		folders = append(folders, strings.Replace(string(match[1]), "$HOME", home, 1))
	}
	return append(folders, defaults...)
}

func crio(f files, id, _ string) (Container, bool) {
	for _, store := range stores(f) {
		for _, driver := range driverFolders {
			var spec struct {
				Annotations struct {
					kubeletLabels
					Image string `json:"io.kubernetes.cri-o.ImageName"`
				}
			}
			if f.decode(path.Join(store, driver, id, "userdata/config.json"), &spec) {
				a := spec.Annotations
				return Container{Name: a.Name, Image: a.Image, Pod: a.Pod, Namespace: a.Namespace}, true
			}
		}
	}
	return Container{}, false
}

func podman(f files, id, cgroup string) (Container, bool) {
	for _, store := range stores(f) {
		for _, driver := range driverFolders {
			for _, list := range []string{"containers.json", "volatile-containers.json"} { // The second has those of --rm.
				if c, found := f.lookUp(path.Join(store, driver, list), id, parseContainers); found {
					c.Pod = podmanPod(f, store, cgroup)
					return c, true
				}
			}
		}
	}
	return Container{}, false
}

// parseContainers decodes one entry at a time, so that a list of empty ones takes no memory.
func parseContainers(list []byte) index {
	containers := index{}
	decoder := json.NewDecoder(bytes.NewReader(list))
	for _, err := decoder.Token(); err == nil && decoder.More(); {
		var entry struct {
			ID, Metadata string
			Names        [1]string // podman rename changes this, and not the name in Metadata.
		}
		if err = decoder.Decode(&entry); err == nil && len(entry.ID) == idLength {
			var metadata struct {
				Image string `json:"image-name"`
			}
			_ = json.Unmarshal([]byte(entry.Metadata), &metadata) // The name is good without it.
			containers[entry.ID] = Container{Name: entry.Names[0], Image: metadata.Image}
		}
	}
	return containers
}

// podmanPod names the pod whose cgroup, ID or SLICE-libpod_pod_ID.slice, holds a container's.
func podmanPod(f files, store, cgroup string) string {
	if _, id := cutID(strings.TrimSuffix(path.Dir(cgroup), ".slice")); id != "" {
		for _, database := range []string{"db.sql", "libpod/bolt_state.db"} {
			if pod, found := f.lookUp(path.Join(store, database), id, parsePods); found {
				return pod.Pod
			}
		}
	}
	return ""
}

var podRecord = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\{"id":"([0-9a-f]{64})","name":"([\w.-]+)"`)
})

// parsePods searches podman's database, which alone has the names of pods. Both SQLite and Bolt hold a
// pod's record as plain JSON, with its start in one piece. A stale copy does no harm, as no pod is ever renamed.
func parsePods(database []byte) index {
	pods := index{}
	for _, match := range podRecord().FindAllSubmatch(database, -1) {
		pods[string(match[1])] = Container{Pod: string(match[2])}
	}
	return pods
}
