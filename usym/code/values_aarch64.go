package code

// On arm64 it takes several instructions to name an address, or to jump by a table:
//
//	adrp x1, slot; ldr x1, [x1, :lo12:slot]; br x1
//	cmp w0, #last; b.hi default; adrp x1, table; add x1, x1, :lo12:table; ldrb w1, [x1, w0, uxtw]; adr x2, base; add x1, x2, w1, sxtb #2; br x1
//
// So what each register holds is followed in the order of the code, and along forward branches.
// Where two paths meet, only what they agree on is kept. Backward branches are not followed.

import "sonde/usym/arch/arm64"

// A value is what is known of a register.
type value struct {
	kind valueKind
	// number is the constant, the address, the place that was loaded from, or the count of values below a bound.
	number uint64
	// loadedAt is the instruction that has loaded a variable.
	loadedAt uint64
	table    *jumpTable
}

type valueKind uint8

const (
	unknownValue valueKind = iota
	constantValue
	addressValue
	variableValue // loaded from a known address
	boundedValue
	entryValue  // loaded from a table
	targetValue // such an entry, added to a base
)

// registerValues has a place for arm64.Zero too, which stays unknown.
type registerValues [arm64.Zero + 1]value

type arm64Values struct {
	registers registerValues
	// ahead has the registers as branches bring them to addresses that are yet to come.
	ahead map[uint64]*registerValues
	// unreached is set after an instruction that does not go on to the next.
	unreached bool
	// compared is the last comparison with a constant.
	compared arm64.Sum
}

func (r *registerValues) meet(other *registerValues) {
	for n := range r {
		if r[n] != other[n] {
			r[n] = value{}
		}
	}
}

// arrive comes before the instruction at an address is looked at.
func (v *arm64Values) arrive(at uint64) {
	switch brought := v.ahead[at]; {
	case brought != nil && v.unreached:
		v.registers, v.unreached = *brought, false
	case brought != nil:
		v.registers.meet(brought)
	}
	delete(v.ahead, at)
}

// pass takes in an instruction, in code that ends at an address.
func (v *arm64Values) pass(i arm64.Inst, at, end uint64) {
	to, result := v.result(i, at)
	_, writes := i.Uses()
	branch := i.Branch(at)
	if branch.Kind == arm64.Call {
		writes |= 1<<arm64.X19 - 1
	}
	for n := uint8(0); writes>>n != 0; n++ {
		if writes.Has(n) {
			v.registers[n] = value{}
		}
	}
	if to < arm64.SP {
		v.registers[to] = result
	}
	if sum, ok := i.Sum(); ok && sum.To == arm64.Zero {
		v.compared = sum
	}
	if branch.Direct && branch.Kind != arm64.Call && at < branch.Target && branch.Target < end {
		if brought := v.ahead[branch.Target]; brought != nil {
			brought.meet(&v.registers)
		} else {
			copied := v.registers
			v.ahead[branch.Target] = &copied
		}
	}
	const higher = 8
	if c := v.compared; branch.Kind == arm64.OnFlags && branch.Test == higher && c.Subtracts && c.Other == arm64.Zero && c.From < arm64.SP {
		v.registers[c.From] = value{kind: boundedValue, number: uint64(c.Constant)%maxCases + 1}
	}
	if branch.Kind != arm64.NoBranch {
		v.compared = arm64.Sum{}
	}
	if v.unreached = v.unreached && i == arm64.NOP; branch.Kind == arm64.Jump || branch.Kind == arm64.Return {
		v.registers, v.unreached = registerValues{}, true
	}
}

// result returns what an instruction puts in a register, or arm64.Zero.
func (v *arm64Values) result(i arm64.Inst, at uint64) (to uint8, result value) {
	if to, address, _, ok := i.Address(at); ok {
		return to, value{kind: addressValue, number: address}
	}
	if to, constant, ok := i.Constant(); ok {
		return to, value{kind: constantValue, number: constant}
	}
	if to, from, _, ok := i.Move(); ok {
		return to, v.registers[from]
	}
	if sum, ok := i.Sum(); ok && sum.Wide && !sum.Subtracts {
		return sum.To, v.sum(sum)
	}
	load, ok := i.Access()
	if !ok || !load.Loads || load.Pair {
		return arm64.Zero, value{}
	}
	if address, known := v.addressOf(load); known {
		return load.Registers[0], value{kind: variableValue, number: address, loadedAt: at}
	}
	if load.Index == arm64.Zero {
		return arm64.Zero, value{}
	}
	table := &jumpTable{cases: 1, entrySize: uint64(load.Size), signed: load.Signed}
	if base := v.registers[load.Base]; base.kind == addressValue {
		table.address = base.number
	}
	if index := v.registers[load.Index]; index.kind == boundedValue {
		table.cases = index.number
	}
	return load.Registers[0], value{kind: entryValue, table: table}
}

func (v *arm64Values) sum(add arm64.Sum) value {
	base, other := v.registers[add.From], v.registers[add.Other]
	if base.kind == entryValue && other.kind != entryValue && add.Shift == 0 {
		base, other = other, base
	}
	switch {
	case base.kind == addressValue && add.Other == arm64.Zero:
		return value{kind: addressValue, number: base.number + uint64(add.Constant)}
	case other.kind == entryValue && other.table.entrySize < arm64.WordSize:
		table := *other.table
		table.relative, table.base, table.shift, table.signed = true, base.number, add.Shift, table.signed || uint64(add.Signed) == table.entrySize
		if base.kind != addressValue {
			table.address = 0
		}
		return value{kind: targetValue, table: &table}
	}
	return value{}
}

func (v *arm64Values) addressOf(access arm64.Access) (address uint64, known bool) {
	base := v.registers[access.Base]
	return base.number + uint64(access.Offset), base.kind == addressValue && access.Index == arm64.Zero
}
