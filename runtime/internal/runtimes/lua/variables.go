package lua

// This file tells which variable or field a register's value came from, by reading the bytecode before its use.

// maxCopies bounds how often a value is followed from one register to another.
const maxCopies = 8

// nameOf returns the name of what a register holds just before an instruction, or "".
func (f *function) nameOf(register, pc int) string {
	for range maxCopies {
		if name, isLocal := f.localIn(register, pc); isLocal {
			return printable([]byte(name))
		}
		pc = f.lastWriter(register, pc)
		writer := f.instruction(pc)
		if writer.first != register {
			return ""
		}
		switch writer.does {
		case copies:
			register = writer.operand
		case getsUpvalue:
			return nameAt(f.upvalues, writer.operand)
		case getsField:
			return f.constant(writer.operand)
		case getsFieldByRegister:
			// A constant whose index does not fit in the instruction is loaded first.
			if _, isLocal := f.localIn(writer.operand, pc); isLocal {
				return ""
			}
			if key := f.instruction(f.lastWriter(writer.operand, pc)); key.does == loadsConstant {
				return f.constant(key.operand)
			}
			return ""
		default:
			return ""
		}
	}
	return ""
}

// localIn goes by the order of the locals that are active, which is that of their registers.
func (f *function) localIn(register, pc int) (name string, found bool) {
	for _, local := range f.locals {
		if local.from <= pc && pc < local.to {
			if register == 0 {
				return local.name, true
			}
			register--
		}
	}
	return "", false
}

// lastWriter returns -1 if a jump may have passed over the last instruction that writes the register, as in (f or g)().
func (f *function) lastWriter(register, before int) int {
	writer, joined := -1, 0
	for pc := range max(min(before, len(f.code)/instructionSize), 0) {
		instruction := f.instruction(pc)
		if target := pc + 1 + instruction.operand; instruction.does == jumps && target <= before {
			joined = max(joined, target)
		}
		if instruction.first <= register && register < instruction.first+instruction.written {
			if writer = pc; pc < joined {
				writer = -1
			}
		}
	}
	return writer
}

// constant counts from the end in LuaJIT, whose step sends the last ones.
func (f *function) constant(index int) string {
	if f.dialect == stepDialectLUAJIT {
		index = len(f.constants) - 1 - index
	}
	return nameAt(f.constants, index)
}

func nameAt(names []string, index int) string {
	if index < 0 || index >= len(names) {
		return ""
	}
	return printable([]byte(names[index]))
}
