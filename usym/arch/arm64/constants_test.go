package arm64_test

import (
	"slices"
	"testing"

	"sonde/tests/fixture"
	"sonde/usym/arch/arm64"
)

func TestConstantsGivePlaces(t *testing.T) {
	const unknown = 1
	folder := fixture.Build(t, `aarch64-linux-gnu-as -o code.o <<END
		mov x1, #0x10; movk x1, #0x2, lsl #16; ldr x0, [x1, #8]
		ldr x2, [x0]
		adr x19, .; sub x3, x19, #4; mov x4, x3; ldr x0, [x4, x1]
		add x5, x1, x1, lsl #1; str xzr, [x5], #8; ldr x0, [x5]
		bl .; ldr x0, [x1]; ldr x0, [x19]
END
		aarch64-linux-gnu-objcopy -O binary code.o code`, "aarch64-linux-gnu-as")
	var registers arm64.Constants
	var got []uint64
	for address, inst := range arm64.All(fixture.Bytes(t, folder, "code"), 0x1000) {
		if access, ok := inst.Access(); ok {
			place, known := registers.Place(access)
			if !known {
				place = unknown
			}
			got = append(got, place)
		}
		registers.Pass(inst, address)
	}
	if want := []uint64{0x20018, unknown, 0x2101c, 0x60030, unknown, unknown, 0x1010}; !slices.Equal(got, want) {
		t.Errorf("got %#x, want %#x", got, want)
	}
}
