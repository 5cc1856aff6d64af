package walker

import "os"

// WatchPerfMap has a process's stacks say how far its perf map has been written, as c/generated.h
// describes. The file is nil if there is none yet, and must otherwise stay open while it is watched.
func (w *Walker) WatchPerfMap(pid int, file *os.File, stamp, generation uint64) error {
	maps, err := w.loader.Map(walkerMapSondePerfMaps)
	if err != nil {
		return err
	}
	watch := walkerPerfMap{Stamp: stamp, Generation: generation}
	if file != nil {
		answer, err := w.lookAt(file)
		if err != nil {
			return err
		}
		watch.Inode = answer.Inode
	}
	return maps.Put(uint32(pid), &watch)
}

// UnwatchPerfMap undoes WatchPerfMap.
func (w *Walker) UnwatchPerfMap(pid int) {
	if maps := w.loader.Existing(walkerMapSondePerfMaps); maps != nil {
		_ = maps.Delete(uint32(pid)) // it fails only for a process that is not watched
	}
}
