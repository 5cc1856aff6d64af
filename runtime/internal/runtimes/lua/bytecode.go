package lua

// This file decodes as much of each dialect's instructions as naming needs. The numbers are
// those of lopcodes.h in Lua's source, and of lj_bc.h in LuaJIT's.

const (
	instructionSize = 4
	// allAbove is more registers than a function has.
	allAbove = 256
)

type action uint8

// The operand is a register, an upvalue, a constant or a distance, as each says.
const (
	other action = iota
	calls
	copies
	getsUpvalue
	getsField // of any table, the globals too, by a constant
	getsFieldByRegister
	loadsConstant
	jumps
)

// An instruction writes so many registers from the first. For a call, the first has the function.
type instruction struct {
	does                    action
	first, written, operand int
}

// instruction returns one that does nothing if the function has none at pc.
func (f *function) instruction(pc int) instruction {
	word, listed := element(f.code, pc, instructionSize)
	switch {
	case !listed:
		return instruction{}
	case f.dialect == stepDialectLUA_51:
		return decode51(word)
	case f.dialect == stepDialectLUA_54:
		return decode54(word)
	}
	return decodeJIT(word)
}

// firstArgument is how many registers that lies after the function.
func (d stepDialect) firstArgument() int {
	if d == stepDialectLUAJIT {
		return 2
	}
	return 1
}

func decode51(word int) instruction {
	const isConstant = 256
	a, c, b, bx := word>>6&255, word>>14&511, word>>23, word>>14
	switch word & 63 {
	case 0: // MOVE
		return instruction{copies, a, 1, b}
	case 1: // LOADK
		return instruction{loadsConstant, a, 1, bx}
	case 3: // LOADNIL
		return instruction{other, a, b - a + 1, 0}
	case 4: // GETUPVAL
		return instruction{getsUpvalue, a, 1, b}
	case 5: // GETGLOBAL
		return instruction{getsField, a, 1, bx}
	case 6, 11: // GETTABLE, SELF
		written := 1 + (word&63)/11
		if c < isConstant {
			return instruction{getsFieldByRegister, a, written, c}
		}
		return instruction{getsField, a, written, c - isConstant}
	case 7, 8, 9, 23, 24, 25, 26, 30, 34, 35: // the stores and tests, RETURN, SETLIST, CLOSE
		return instruction{}
	case 22: // JMP
		return instruction{jumps, 0, 0, bx - (1<<17 - 1)}
	case 28, 29: // CALL, TAILCALL
		return instruction{calls, a, allAbove, 0}
	case 33, 37: // TFORLOOP, VARARG
		return instruction{other, a, allAbove, 0}
	}
	return instruction{other, a, 1, 0}
}

func decode54(word int) instruction {
	a, isConstant, b, c := word>>7&255, word>>15&1 == 1, word>>16&255, word>>24
	switch op := word & 127; {
	case op == 0: // MOVE
		return instruction{copies, a, 1, b}
	case op == 3: // LOADK
		return instruction{loadsConstant, a, 1, word >> 15}
	case op == 8: // LOADNIL
		return instruction{other, a, b + 1, 0}
	case op == 9: // GETUPVAL
		return instruction{getsUpvalue, a, 1, b}
	case op == 11, op == 14: // GETTABUP, GETFIELD
		return instruction{getsField, a, 1, c}
	case op == 12: // GETTABLE
		return instruction{getsFieldByRegister, a, 1, c}
	case op == 20 && isConstant: // SELF
		return instruction{getsField, a, 2, c}
	case op == 20:
		return instruction{getsFieldByRegister, a, 2, c}
	case op == 56: // JMP
		return instruction{jumps, 0, 0, word>>7 - (1<<24 - 1)}
	case op == 68, op == 69: // CALL, TAILCALL
		return instruction{calls, a, allAbove, 0}
	case op == 76, op == 80: // TFORCALL, VARARG
		return instruction{other, a, allAbove, 0}
	case op == 10, 15 <= op && op <= 18, 46 <= op && op <= 48, 54 <= op && op <= 66, 70 <= op && op <= 72, op == 78, op == 82:
		// the stores, MMBIN, CLOSE to TEST, the returns, SETLIST, EXTRAARG
		return instruction{}
	}
	return instruction{other, a, 1, 0}
}

func decodeJIT(word int) instruction {
	a, c, d := word>>8&255, word>>16&255, word>>16
	switch op := word & 255; {
	case op == 18: // MOV
		return instruction{copies, a, 1, d}
	case op == 39: // KSTR
		return instruction{loadsConstant, a, 1, d}
	case op == 44: // KNIL
		return instruction{other, a, d - a + 1, 0}
	case op == 45: // UGET
		return instruction{getsUpvalue, a, 1, d}
	case op == 54: // GGET
		return instruction{getsField, a, 1, d}
	case op == 56: // TGETV
		return instruction{getsFieldByRegister, a, 1, c}
	case op == 57: // TGETS
		return instruction{getsField, a, 1, c}
	case op == 50, op == 88: // UCLO, JMP
		return instruction{jumps, 0, 0, d - 1<<15}
	case op == 65, op == 66: // CALLM, CALL
		return instruction{calls, a, allAbove, 0}
	case 69 <= op && op <= 71: // ITERC, ITERN, VARG
		return instruction{other, a, allAbove, 0}
	case op <= 11, 14 <= op && op <= 17, 46 <= op && op <= 49, op == 55, op >= 60: // the tests, stores, returns and loops
		return instruction{}
	}
	return instruction{other, a, 1, 0}
}
