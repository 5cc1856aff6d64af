package diag

import "strings"

// Suggest adds a hint that names the candidate nearest to a misspelt name, if any is near.
func (d *Diagnostic) Suggest(name string, candidates []string) *Diagnostic {
	best, bestDistance := "", min(3, (len(name)+2)/3)+1
	for _, candidate := range candidates {
		if candidate == name || len(candidate) > len(name)+bestDistance || len(name) > len(candidate)+bestDistance {
			continue
		}
		distance := editDistance(strings.ToLower(name), strings.ToLower(candidate))
		if distance < bestDistance || distance == bestDistance && best != "" && closer(name, candidate, best) {
			best, bestDistance = candidate, distance
		}
	}
	if best != "" {
		d.Hintf("did you mean '%s'?", best)
	}
	return d
}

// closer breaks a tie, in favour of the same length and then of the alphabet.
func closer(name, a, b string) bool {
	if sameLength := len(a) == len(name); sameLength != (len(b) == len(name)) {
		return sameLength
	}
	return a < b
}

// editDistance counts the insertions, deletions, substitutions and swaps of neighbours that turn a into b.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			substitution := previous[j]
			if a[i] != b[j] {
				substitution++
			}
			row[j+1] = min(substitution, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
