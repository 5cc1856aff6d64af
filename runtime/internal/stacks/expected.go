package stacks

// A runtime can take sonde longer to prepare for than it takes to start, and its first stacks would lack its
// frames. So sonde prepares for those that the command of -c names, as it may with env, sh -c or a script.

import (
	"io"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sonde/usym/elffile"
)

// expect loads the steps of the runtimes that a command names, and returns the files that it may run for them.
func (r *runtimeSet) expect(command []string) (files []string) {
	words := commandWords(command)
	for _, runtime := range r.active {
		for _, word := range words {
			if !hasName(word, runtime.Programs) {
				continue
			}
			// One that is not here may be in a container that the command enters.
			file := findProgram(word)
			if file != "" || slices.Contains(runtime.Programs, strings.TrimRight(path.Base(word), "0123456789.")) {
				_ = r.walker.LoadStep(runtime.number) // It is tried again, and reported, when the file is seen.
			}
			if file != "" && !slices.Contains(files, file) {
				files = append(files, file)
			}
		}
	}
	return files
}

// expectLaunched loads the steps of the runtimes that a command's program opens.
func (r *runtimeSet) expectLaunched(program *elffile.File) {
	for _, runtime := range r.active {
		if runtime.Launches != nil && runtime.Launches(program) {
			_ = r.walker.LoadStep(runtime.number) // As in expect.
		}
	}
}

// commandWords returns the words that may be programs. An argument that is a link stands for its target too.
func commandWords(command []string) []string {
	words := strings.FieldsFunc(strings.Join(withScript(command), " "), func(c rune) bool { return strings.ContainsRune(" \t\n;&|()`'\"", c) })
	for _, argument := range command {
		if target, err := filepath.EvalSymlinks(argument); err == nil {
			words = append(words, target)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(words)))
}

// withScript adds the text of the shell script that a command runs, such as a wrapper that starts a runtime.
func withScript(command []string) []string {
	// The kernel puts an interpreter before the script, and perhaps one argument.
	const scriptBefore, maxScriptBytes = 3, 64 << 10
	start := command[:min(len(command), scriptBefore)]
	shell := slices.IndexFunc(start, func(word string) bool { return slices.Contains([]string{"sh", "bash", "dash"}, path.Base(word)) })
	if shell < 0 {
		return command
	}
	for _, word := range start[shell+1:] {
		if file, err := (*elffile.View)(nil).OpenRegular(word); err == nil {
			text, _ := io.ReadAll(io.NewSectionReader(file, 0, maxScriptBytes)) // Without it, steps are loaded later.
			file.Close()
			return append(command, string(text))
		}
	}
	return command
}

// findProgram falls back on the last part of a word such as $JAVA_HOME/bin/java.
func findProgram(word string) string {
	for _, name := range []string{word, path.Base(word)} {
		if found, err := exec.LookPath(name); err == nil {
			file, _ := filepath.EvalSymlinks(found)
			return file
		}
	}
	return ""
}

func hasName(file string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path.Base(file), prefix) })
}
