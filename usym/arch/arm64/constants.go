package arm64

// Constants follows the numbers and addresses that instructions put in registers, which often takes several.
// It goes by the order of the code, and not by branches. Its zero value knows of no register.
type Constants struct {
	values [Zero + 1]uint64
	known  RegisterSet
}

// Get returns what a register holds, if that is known.
func (c *Constants) Get(register uint8) (value uint64, known bool) {
	if register > Zero {
		return 0, false
	}
	return c.values[register], register == Zero || c.known.Has(register)
}

// Set says what a register holds.
func (c *Constants) Set(register uint8, value uint64) {
	if register < Zero {
		c.values[register], c.known = value, c.known|1<<register
	}
}

// Place returns the address of an access, if that is known. It takes an index to count bytes.
func (c *Constants) Place(a Access) (address uint64, known bool) {
	base, hasBase := c.Get(a.Base)
	index, hasIndex := c.Get(a.Index)
	return base + index + uint64(a.Offset), hasBase && hasIndex
}

// Pass takes in the instruction at an address.
func (c *Constants) Pass(i Inst, at uint64) {
	to, value, known := c.result(i, at)
	_, writes := i.Uses()
	if i.Branch(at).Kind == Call {
		writes |= 1<<X19 - 1
	}
	if c.known &^= writes; known {
		c.Set(to, value)
	}
}

func (c *Constants) result(i Inst, at uint64) (to uint8, value uint64, known bool) {
	if to, address, _, ok := i.Address(at); ok {
		return to, address, true
	}
	if to, value, ok := i.Constant(); ok {
		return to, value, true
	}
	if to, from, wide, ok := i.Move(); ok && wide {
		value, known = c.Get(from)
		return to, value, known
	}
	if i.Is(0x7f800000, 0x72800000) { // movk
		to, shift := i.registerOrZero(0), 16*i.Bits(21, 2)
		value, known = c.Get(to)
		return to, value&^(0xffff<<shift) | uint64(i.Bits(5, 16))<<shift, known
	}
	sum, ok := i.Sum()
	first, hasFirst := c.Get(sum.From)
	second, hasSecond := c.Get(sum.Other)
	if second = second<<sum.Shift + uint64(sum.Constant); sum.Subtracts {
		second = -second
	}
	return sum.To, first + second, ok && sum.Wide && sum.Signed == 0 && hasFirst && hasSecond
}
