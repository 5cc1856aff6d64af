package tracefs

import (
	"strings"
	"testing"

	"sonde/tests/need"
)

func TestParseField(t *testing.T) {
	for declaration, want := range map[string][3]string{
		"pid_t pid":                {"pid_t", "pid", ""},
		"const char *const * argv": {"const char *const *", "argv", ""},
		"void *ptr":                {"void *", "ptr", ""},
		"char comm[16]":            {"char", "comm", "[16]"},
		"__u8 saddr[sizeof(struct sockaddr_in6)]": {"__u8", "saddr", "[sizeof(struct sockaddr_in6)]"},
		"__data_loc char[] filename":              {"__data_loc char[]", "filename", ""},
	} {
		got, err := parseField(declaration + ";\toffset:8;\tsize:16;\tsigned:1;")
		if err != nil || got != (Field{declaration, want[0], want[1], want[2], 8, 16, true}) {
			t.Errorf("%s: got %+v, %v", declaration, got, err)
		}
	}
}

func TestEveryFormatOfThisKernel(t *testing.T) {
	need.Root(t)
	events, err := Events()
	if err != nil || len(events) == 0 {
		t.Fatalf("got %d events, %v", len(events), err)
	}
	for _, event := range events {
		category, name, _ := strings.Cut(event, ":")
		format, err := ReadFormat(category, name)
		if err != nil {
			t.Fatal(err)
		}
		if format.ID == 0 || format.Fields[0].Name != "common_type" {
			t.Errorf("%s: got %+v", event, format)
		}
		for _, field := range format.Fields {
			if field.Name == "" || field.Type == "" {
				t.Errorf("%s: got %+v", event, field)
			}
		}
	}
}
