package layout

import (
	"time"

	"github.com/cilium/ebpf"

	"sonde/lang/checked"
)

// longestCut is thirty times as long as a window's rows usually stay in the kernel.
const longestCut = uint64(5 * time.Minute)

// keysBetweenCuts returns how many keys the kernel must hold. A windowed map that only samples write needs
// no more than there are samples, and each cut has to search all its buckets. A size that the script gives stands.
func (m *Map) keysBetweenCuts(declared *checked.Map) int {
	cpus, err := ebpf.PossibleCPU()
	if err != nil || m.Windowed != m.Map || m.Period == 0 || declared.Storage != "" || declared.MaxEntries != usualKeys {
		return declared.MaxEntries
	}
	const fewestKeys = 8192 // One sample may write several.
	return min(declared.MaxEntries, max(fewestKeys, cpus*int(longestCut/m.Period)))
}
