package cgroups

import (
	"fmt"
	"strings"

	"sonde/lang/probe"
	"sonde/runtime/internal/engines"
)

const (
	hexDigits = "0123456789abcdef"
	idDigits  = 64
	// minDigits keeps a name such as db from taking a later container whose id happens to start so.
	minDigits = 4
)

// A pattern is one value of --container or --pod.
type pattern struct {
	flag, text string
	// name is the container's, or with a namespace the pod's. Both may have wildcards.
	namespace, name string
	// id, unless empty, is the start of an id that will do as well.
	id      string
	matched bool
}

func isHex(text string) bool { return text != "" && strings.Trim(text, hexDigits) == "" }

func parseContainer(text string) (*pattern, error) {
	p := &pattern{flag: "--container", text: text, name: text}
	if _, id, ok := strings.Cut(text, "://"); ok { // as Kubernetes shows it
		p.name = id
	}
	if p.name == "" {
		return nil, fmt.Errorf("--container: %q has no name or id", text)
	}
	if id := strings.TrimSuffix(p.name, "*"); isHex(id) && len(id) >= minDigits && len(id) <= idDigits {
		p.id = id
	}
	return p, nil
}

func parsePod(text string) (*pattern, error) {
	p := &pattern{flag: "--pod", text: text, namespace: "*", name: text}
	if namespace, name, ok := strings.Cut(text, "/"); ok {
		p.namespace, p.name = namespace, name
	}
	if p.namespace == "" || p.name == "" || strings.Contains(p.name, "/") {
		return nil, fmt.Errorf("--pod: %q is not NAME or NAMESPACE/NAME", text)
	}
	return p, nil
}

func (p *pattern) matches(c *engines.Container) bool {
	if p.namespace != "" {
		return c.Pod != "" && probe.Match(p.name, c.Pod) && probe.Match(p.namespace, c.Namespace)
	}
	return probe.Match(p.name, c.Name) || p.name == c.ID || p.id != "" && strings.HasPrefix(c.ID, p.id)
}

// settle says what digits mean, given the containers that run at the start. As for Docker, a name comes
// first, and then the one container whose id starts so.
func (p *pattern) settle(running func() []*engines.Container) error {
	if p.namespace != "" || !isHex(p.name) {
		return nil
	}
	ids := map[string]bool{}
	for _, c := range running() {
		if c.Name == p.name {
			p.id = ""
			return nil
		} else if strings.HasPrefix(c.ID, p.name) {
			ids[c.ID] = true
		}
	}
	if len(ids) > 1 {
		return fmt.Errorf("--container: the ids of %d containers start with %s; give more digits", len(ids), p.name)
	}
	for id := range ids {
		p.id = id
	}
	return nil
}

// idStarts returns what the kernel can choose by, with no name: an id that starts with one of these matches.
func (p *pattern) idStarts() []string {
	switch {
	case p.id != "":
		return []string{p.id}
	case p.namespace == "" && p.name == "*":
		return strings.Split(hexDigits, "")
	}
	return nil
}
