package routines

import "testing"

func TestUsed(t *testing.T) {
	for name, want := range map[string]bool{Compare: true, Jumps: true, BackInCaller: true, "of_another_library": false} {
		if got, err := Used(map[string]bool{name: true, "also_of_another_library": true}); got != want || err != nil {
			t.Errorf("a call of %s: got %t and the error %v", name, got, err)
		}
	}
}
