package engines

import (
	"fmt"
	"path"
	"strings"
)

// kubeletLabels are those that the kubelet gives every container.
type kubeletLabels struct {
	Name      string `json:"io.kubernetes.container.name"`
	Pod       string `json:"io.kubernetes.pod.name"`
	Namespace string `json:"io.kubernetes.pod.namespace"`
}

func docker(f files, id, _ string) (Container, bool) {
	var saved struct {
		Name   string
		Config struct {
			Image  string
			Labels kubeletLabels
		}
	}
	if !f.decode(path.Join(dockerContainers(f, id), id, "config.v2.json"), &saved) {
		return Container{}, false
	}
	c := Container{Name: strings.TrimPrefix(saved.Name, "/"), Image: saved.Config.Image}
	// Labels alone may have come with the image. cri-dockerd also gives such a name.
	if labels := saved.Config.Labels; labels.Pod != "" && strings.HasPrefix(c.Name, "k8s_") {
		c.Name, c.Pod, c.Namespace = labels.Name, labels.Pod, labels.Namespace
	}
	return c, true
}

// dockerContainers returns the folder "containers" of Docker's data-root, wherever that has been moved.
// A container's /etc/hostname and /etc/resolv.conf are mounted from there, as its orders to containerd show.
func dockerContainers(f files, id string) string {
	// dockerd uses the machine's containerd, or else starts its own.
	states := []string{"/run/containerd", "/run/docker/containerd/daemon", "/run/snap.docker/containerd/daemon"}
	if f.rootless() {
		states = []string{fmt.Sprintf("/run/user/%d/docker/containerd/daemon", f.uid)}
	}
	for _, state := range states {
		var spec struct{ Mounts []struct{ Source string } }
		f.decode(taskConfig(state, "moby", id), &spec)
		for _, mount := range spec.Mounts {
			// The id is another's if the container has joined that one's network.
			folder, name := path.Split(mount.Source)
			containers, _ := cutID(path.Clean(folder))
			if strings.HasSuffix(containers, "/containers/") && (name == "hostname" || name == "resolv.conf") {
				return containers
			}
		}
	}
	return "/var/lib/docker/containers"
}
