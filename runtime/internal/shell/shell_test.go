package shell

import (
	"strings"
	"testing"
)

func TestTextReachesTheCommandUnchanged(t *testing.T) {
	texts := []string{"", "a  b", "*", "; echo no", "$(echo no)", "`echo no`", "'; echo no; '", `"; echo no; "`, `\`, "a\nb", "$HOME"}
	scripts := []string{
		`printf %s <TEXT>`,
		`printf %s "<TEXT>"`,
		`printf %s '<TEXT>'`,
		`: "it's"; : '"'; : \'; printf %s <TEXT>`,
		`printf %s "$(printf %s <TEXT>)"`,
		`printf %s "$(printf %s '<TEXT>')"`,
		`: "$(:)"; (printf %s "<TEXT>")`,
		"printf %s \"`printf %s <TEXT>`\"",
		`printf %s \<TEXT>`,
		`f() { printf %s <TEXT>; }; f other`,
	}
	for _, script := range scripts {
		before, after, _ := strings.Cut(script, "<TEXT>")
		for _, text := range texts {
			var c Command
			c.AddCode([]byte(before))
			c.AddText([]byte(text))
			c.AddCode([]byte(after))
			got, err := c.Prepare().Output()
			if err != nil || string(got) != text {
				t.Errorf("%s with %q: got %q, %v", script, text, got, err)
			}
		}
	}
}
