package engines

import (
	"cmp"
	"os"
	"path"
	"strings"
)

// containerdStates are where containerd keeps its state: by itself, and in k3s or RKE2, k0s and MicroK8s.
var containerdStates = []string{"/run/containerd", "/run/k3s/containerd", "/run/k0s/containerd", "/var/snap/microk8s/common/run/containerd"}

// tasks is the folder of a state that has NAMESPACE/ID/config.json, the OCI runtime's orders for each container.
const tasks = "io.containerd.runtime.v2.task"

func taskConfig(state, namespace, id string) string {
	return path.Join(state, tasks, namespace, id, "config.json")
}

type taskSpec struct {
	Annotations struct {
		Type         string `json:"io.kubernetes.cri.container-type"`
		Name         string `json:"io.kubernetes.cri.container-name"`
		Image        string `json:"io.kubernetes.cri.image-name"`
		SandboxImage string `json:"io.kubernetes.cri.podsandbox.image-name"`
		Pod          string `json:"io.kubernetes.cri.sandbox-name"`
		Namespace    string `json:"io.kubernetes.cri.sandbox-namespace"`
		NerdctlName  string `json:"nerdctl/name"`
	}
	Linux struct{ CgroupsPath string }
}

// containerd finds a container of Kubernetes or nerdctl.
func containerd(f files, id, _ string) (Container, bool) {
	if f.rootless() { // Its state is in a mount namespace of its own.
		return Container{}, false
	}
	for _, state := range containerdStates {
		namespaces, _ := os.ReadDir(path.Join(f.root, state, tasks)) // Most are missing.
		for _, namespace := range namespaces {
			var spec taskSpec
			if !f.decode(taskConfig(state, namespace.Name(), id), &spec) {
				continue
			}
			a := spec.Annotations
			if a.Type == "sandbox" {
				a.Name, a.Image = sandboxName, a.SandboxImage
			}
			c := Container{Name: cmp.Or(a.Name, a.NerdctlName), Image: a.Image, Pod: a.Pod, Namespace: a.Namespace}
			return c, c != Container{} // Docker's have no names here, and another root may have them.
		}
	}
	return Container{}, false
}

// mayBeTask reports whether a path is like /NAMESPACE/ID, the cgroup that containerd gives by default.
func mayBeTask(cgroup string) bool {
	return strings.Count(cgroup, "/") == 2 && !strings.HasSuffix(path.Dir(cgroup), ".slice")
}

// containerdTask finds a container of ctr, whose id is whatever its user chose, and is its only name.
func containerdTask(f files, id, cgroup string) (Container, bool) {
	for _, state := range containerdStates {
		var spec taskSpec
		if f.decode(taskConfig(state, path.Dir(cgroup), id), &spec) && spec.Linux.CgroupsPath == cgroup {
			return Container{Name: id}, true
		}
	}
	return Container{}, false
}
