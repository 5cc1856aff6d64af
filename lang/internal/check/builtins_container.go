package check

import (
	"sonde/lang/checked"
	"sonde/lang/types"
)

// The sizes have room for the longest names that Kubernetes and systemd allow.
func containerBuiltins() []Builtin {
	return []Builtin{
		cgroupName(checked.ContainerID, 16, "The first 12 digits of the id of this thread's [container](containers.md), or \"\" outside one."),
		cgroupName(checked.ContainerName, 128, "That container's name."),
		cgroupName(checked.ContainerImage, 256, "The name of its image."),
		cgroupName(checked.PodName, 256, "The name of its pod."),
		cgroupName(checked.PodNamespace, 64, "That pod's namespace."),
		cgroupName(checked.UnitName, 256, "The systemd unit that this thread is in, such as `nginx.service`, or \"\"."),
	}
}

func cgroupName(name string, size int, doc string) Builtin {
	return Builtin{Form: name, Result: "string", Doc: doc, yieldsToC: true, check: func(f *call) checked.Expr {
		result := f.intrinsic(checked.CgroupName, types.StringOf(size), f.intrinsic(checked.Cgroup, types.Uint64))
		result.Text = name
		return result
	}}
}
