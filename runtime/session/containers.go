package session

// This file has all that touches the tree of cgroups, which a run follows only if its flags or its builtins need that.

import (
	"sonde/bpf/features"
	"sonde/runtime/internal/cgroups"
)

// ContainersParameter is that with which a tool adds containers to its keys.
const ContainersParameter = "containers"

func (k *kernel) followCgroups(o *parsedOptions) (err error) {
	if k.cgroups == nil {
		k.cgroups, err = cgroups.Watch(cgroups.Options{Types: k.types, Features: k.features, Log: o.log}, o.containers)
	}
	return err
}

// implyContainers sets a tool's parameter, unless that is given or would only make the run fail.
func (k *kernel) implyContainers(o *parsedOptions) {
	if _, given := o.Named[ContainersParameter]; given || !o.ContainersImplied || !cgroups.IsMounted() {
		return
	}
	if _, err := k.types.Spec(); err == nil {
		o.Named[ContainersParameter] = "true"
	}
}

// findContainers finds those of --container and --pod, and says which it will wait for.
func (k *kernel) findContainers(o *parsedOptions) error {
	if o.containers == nil {
		return nil
	}
	if err := features.CheckPrivileges(); err != nil {
		return err
	}
	if err := k.followCgroups(o); err != nil {
		return err
	}
	for _, flag := range k.cgroups.Unmatched() {
		if !o.Quiet {
			o.log.Sayf("Waiting for a container that matches %s", flag)
		}
	}
	return nil
}

// serveCgroupNames comes before a unit's events are added, and its programs are loaded.
func (o *runOutput) serveCgroupNames(u *Unit) error {
	if u.plan.CgroupNames == nil {
		return nil
	}
	if err := o.kernel.followCgroups(o.options); err != nil {
		return err
	}
	o.events.UseCgroups(o.kernel.cgroups)
	return o.kernel.cgroups.Serve(u.plan.CgroupNames, o.kernel.loader)
}

// leaveCgroups says which flags have chosen nothing in the whole run, if there has been one.
func (k *kernel) leaveCgroups(o *parsedOptions, hasRun bool) error {
	if k.cgroups == nil {
		return nil
	}
	if hasRun && o.containers != nil {
		for _, flag := range k.cgroups.Unmatched() {
			o.log.Warnf("No container matched %s", flag)
		}
	}
	return k.cgroups.Close()
}
