package ruby

import "cmp"

// From 3.2, YJIT writes its exit into the first of such pages. 3.1 writes it in the middle of its region.
const yjitPage = 16 << 10

// layoutOf returns the offsets that are the same in all builds of a release, on a 64-bit machine.
// vm.h describes them, and testdata/layout.c prints them from a release's headers.
func layoutOf(major, minor uint32) (b stepBuild, known bool) {
	switch [2]uint32{major, minor} {
	case [2]uint32{3, 1}:
		b = stepBuild{FrameSize: 64, BodyLines: 120, Singleton: 0x1000, EmbeddedText: 16, YjitLead: 128 << 20}
	case [2]uint32{3, 2}:
		b = stepBuild{FrameSize: 64, BodyLines: 112, Singleton: 0x1000, EmbeddedText: 24, VmShapes: 376}
	case [2]uint32{3, 3}:
		b = stepBuild{FrameSize: 56, BodyLines: 112, Singleton: 0x1000, EmbeddedText: 24, ClassPath: 152, ClassAttached: 128}
	case [2]uint32{3, 4}:
		b = stepBuild{FrameSize: 56, BodyLines: 112, Singleton: 0x2000, EmbeddedText: 24, ClassPath: 152, ClassAttached: 128}
	case [2]uint32{4, 0}:
		b = stepBuild{FrameSize: 56, BodyLines: 112, Singleton: 0x2000, EmbeddedText: 24, ClassPath: 152, ClassAttached: 136}
	default:
		return b, false
	}
	b.YjitLead = cmp.Or(b.YjitLead, yjitPage)
	return b, true
}
