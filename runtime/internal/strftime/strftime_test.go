package strftime

import (
	"math/rand/v2"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"sonde/tests/need"
)

// bash's %(FORMAT)T calls the C library's strftime.
func TestAgreesWithTheCLibrary(t *testing.T) {
	bash := need.Program(t, "bash")
	var formats []string
	for _, letter := range "aAbBcCdDeFgGhHIjklmMpPrRsStTuUVwWxXyYZ%" {
		for _, flags := range []string{"", "-", "_", "0", "^", "#", "12", "_7", "09"} {
			formats = append(formats, "%"+flags+string(letter))
		}
	}
	formats = append(formats, "%z", "%Ey", "%Od", "%q", "a%%b")
	random := rand.New(rand.NewPCG(1, 2))
	moments := []int64{1609459199, 1609459200, 1735516800, 43200} // around ISO years' ends, and noon
	for range 20 {
		moments = append(moments, random.Int64N(1<<32))
	}
	for _, seconds := range moments {
		script := `for f; do printf "%($f)T\n" ` + strconv.FormatInt(seconds, 10) + `; done`
		command := exec.Command(bash, append([]string{"-c", script, "bash"}, formats...)...)
		command.Env = []string{"TZ=CET-1", "LC_ALL=C"}
		out, err := command.Output()
		if err != nil {
			t.Fatal(err)
		}
		moment := time.Unix(seconds, 0).In(time.FixedZone("CET", 3600))
		lines := strings.Split(string(out), "\n")
		for i, format := range formats {
			if got := string(Append(nil, format, moment)); got != lines[i] {
				t.Errorf("%s at %d: got %q, want %q", format, seconds, got, lines[i])
			}
		}
	}
}

func TestMicrosecondsAndUnfinishedConversions(t *testing.T) {
	moment := time.Unix(7, 42_999).UTC()
	for format, want := range map[string]string{"%S.%f": "07.000042", "%%f": "%f", "50%": "50%", "%_5": "%_5"} {
		if got := string(Append(nil, format, moment)); got != want {
			t.Errorf("%s: got %q, want %q", format, got, want)
		}
	}
}
