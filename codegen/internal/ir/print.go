package ir

import (
	"fmt"
	"strings"
)

func (r Reg) String() string { return fmt.Sprintf("v%d", int(r)) }

func (v Value) String() string {
	base := [...]string{Register: v.Reg.String(), Frame: "frame", MapValue: "&" + v.Name, Map: v.Name, Function: v.Name, Variable: "variable"}[v.Kind]
	switch {
	case v.IsConst():
		return fmt.Sprint(v.N)
	case v.N != 0:
		return fmt.Sprintf("%s%+d", base, v.N)
	}
	return base
}

func (i Instr) String() string {
	text := i.Op.Info().Name
	switch {
	case i.Size != 0:
		text += fmt.Sprint(8 * i.Size)
	case i.Callee != "":
		text += " " + i.Callee
	case i.Op == Call:
		text += " " + i.Helper.String()
	}
	if i.Dst != 0 {
		text = i.Dst.String() + " = " + text
	}
	return fmt.Sprint(text, " ", i.Args)
}

// String lists the function.
func (f *Func) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "func %s %v\n", f.Name, f.Params)
	for _, block := range f.Blocks {
		fmt.Fprintf(&text, "b%d:%s\n", block.Index, map[bool]string{true: " (cold)"}[block.Cold])
		for _, instr := range block.Instrs {
			fmt.Fprintf(&text, "\t%v\n", instr)
		}
		switch len(block.Next) {
		case 0:
			fmt.Fprintf(&text, "\treturn %v\n", block.Args)
		case 1:
			fmt.Fprintf(&text, "\tjump b%d\n", block.Next[0].Index)
		default:
			fmt.Fprintf(&text, "\tif %v %s %v then b%d else b%d\n",
				block.Args[0], conds[block.Cond].name, block.Args[1], block.Next[0].Index, block.Next[1].Index)
		}
	}
	return text.String()
}
