package lua

import "testing"

func TestOnlyKnownVersionsHaveALayout(t *testing.T) {
	for ident, known := range map[string]bool{
		"$Lua: Lua 5.1.5 Copyright":         true,
		"$LuaVersion: Lua 5.4.8  Copyright": true,
		"$LuaVersion: Lua 5.4.2  Copyright": false,
		"$LuaVersion: Lua 5.3.6  Copyright": false,
		"$LuaVersion: Lua 5.5.0  Copyright": false,
		"$Lua: Lua 5":                       false,
		"":                                  false,
	} {
		if _, err := layoutOf(ident, false); (err == nil) != known {
			t.Errorf("%q: %v", ident, err)
		}
	}
}
