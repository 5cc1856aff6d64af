package cgroups

import (
	"strings"
	"testing"

	"sonde/runtime/internal/engines"
)

func TestPatterns(t *testing.T) {
	id := func(start string) string { return start + strings.Repeat("0", idDigits-len(start)) }
	db := &engines.Container{ID: id("1234"), Name: "db"}
	stranger := &engines.Container{ID: id("db77"), Name: "cache"}
	cafe := &engines.Container{ID: id("5678"), Name: "cafe"}
	likeCafe := &engines.Container{ID: id("cafe"), Name: "other"}
	web := &engines.Container{ID: id("9abc"), Name: "server", Pod: "web-1", Namespace: "shop"}
	all := []*engines.Container{db, stranger, cafe, likeCafe, web}

	for _, c := range []struct {
		parse   func(string) (*pattern, error)
		text    string
		running []*engines.Container
		want    string
	}{
		{parseContainer, "db", nil, "db"},
		{parseContainer, "db", all, "db"},
		{parseContainer, "db*", all, "db"},
		{parseContainer, "db7", nil, ""},
		{parseContainer, "db7", all, "cache"},
		{parseContainer, "db77", nil, "cache"},
		{parseContainer, "cafe", all, "cafe"},
		{parseContainer, "cri-o://" + web.ID, nil, "server"},
		{parseContainer, "ca*e", nil, "cache cafe"},
		{parsePod, "*", nil, "server"},
		{parsePod, "web-1", nil, "server"},
		{parsePod, "shop/web-*", nil, "server"},
		{parsePod, "bank/web-1", nil, ""},
		{parsePod, "web", nil, ""},
	} {
		p, err := c.parse(c.text)
		if err == nil {
			err = p.settle(func() []*engines.Container { return c.running })
		}
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, container := range all {
			if p.matches(container) {
				got = append(got, container.Name)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s %s, with %d running, takes %q; want %q", p.flag, c.text, len(c.running), got, c.want)
		}
	}
}
