package sinks

// OpenTelemetry's semantic conventions have names, and types, for what some builtins give.

import (
	"cmp"
	"strconv"
	"strings"
)

// containerKeys are the builtins that are empty outside a container.
var containerKeys = map[string]string{
	"container_id": "container.id", "container_name": "container.name", "container_image": "container.image.name",
	"pod_name": "k8s.pod.name", "pod_namespace": "k8s.namespace.name",
}

var numericKeys = map[string]string{"pid": "process.pid", "tid": "thread.id", "cpu": "cpu.logical_number"}

// isAbsent reports whether a label only says that there is no container, which a call path has no need of.
func (l label) isAbsent() bool { return l.text == "" && containerKeys[l.name] != "" }

// attributesOf passes each attribute of a label to add, with an AnyValue. An empty label has none.
func attributesOf(name, text string, add func(key string, value message)) {
	number, err := strconv.ParseUint(text, 10, 63)
	switch {
	case text == "":
	case numericKeys[name] != "" && err == nil:
		add(numericKeys[name], message{}.varint(3 /* int_value */, number))
	case name == "comm":
		add("thread.name", stringValue(text))
	case name == "container_image":
		addImage(text, add)
	default:
		add(cmp.Or(containerKeys[name], name), stringValue(text))
	}
}

// addImage takes a reference apart, which is NAME[:TAG][@DIGEST]. A name may have a port before its first slash.
func addImage(reference string, add func(key string, value message)) {
	listOf := func(text string) message {
		return message{}.nested(5 /* array_value */, message{}.nested(1 /* values */, stringValue(text)))
	}
	name, digest, hasDigest := strings.Cut(reference, "@")
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') && name[:colon] != "sha256" {
		add("container.image.tags", listOf(name[colon+1:]))
		name = name[:colon]
	}
	if add(containerKeys["container_image"], stringValue(name)); hasDigest {
		add("container.image.repo_digests", listOf(name+"@"+digest))
	}
}

func stringValue(text string) message { return message{}.text(1 /* string_value */, text) }
