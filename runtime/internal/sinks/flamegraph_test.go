package sinks

import (
	"fmt"
	"html"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"sonde/runtime/internal/report"
	"sonde/tests/need"
)

func TestEachWindowIsAWholeFlameGraph(t *testing.T) {
	m := mixedProfile()
	r, data := record(t, "flamegraph", m), regexp.MustCompile(`type="application/json">(.*?)</script>`)
	expect(t, data.FindStringSubmatch(r.window())[1],
		`{"names":["@wait_us","bare","[no stack]","a;\\x1b","[truncated: why]","main","helper","handle","[libc.so.6+0x20]","vfs_read"],`+
			`"kinds":["other","other","other","other","other","native","native","interpreted","native","kernel"],`+
			`"maps":[{"frames":[0,3,4,5,6,7,8,9,1,2],"depths":[0,1,2,3,4,5,6,7,1,2],"selves":[0,0,0,0,0,0,0,30,0,2],"unit":"microseconds","about":""}]}`)
	m.Rows = m.Rows[:2]
	expect(t, data.FindStringSubmatch(r.write(m).window())[1],
		`{"names":["@wait_us","bare","[no stack]"],"kinds":["other","other","other"],"maps":[{"frames":[0,1,2],"depths":[0,1,2],"selves":[0,0,2],"unit":"microseconds","about":""}]}`)
}

// driver uses the page as a person would, and notes what it shows.
const driver = `<script>
const notes = [], get = id => document.getElementById(id);
function point(type, fraction, row) {
  const frame = get("canvas").getBoundingClientRect(), down = get("inverted").checked;
  const clientY = down ? frame.top + 18 * row + 9 : frame.bottom - 18 * row - 9;
  get("canvas").dispatchEvent(new MouseEvent(type, { clientX: frame.left + frame.width * fraction, clientY }));
  notes.push(get("details").textContent);
}
function set(id, property, value, type) {
  get(id)[property] = value;
  get(id).dispatchEvent(new Event(type));
}
point("mousemove", 0.5, 0);
point("mousemove", 0.05, 2);
point("mousemove", 0.9, 2);
point("click", 0.5, 2);
point("mousemove", 0.01, 3);
get("reset").click();
point("mousemove", 0.01, 2);
set("search", "value", "^le.f$", "input");
notes.push(get("matched").textContent);
set("inverted", "checked", true, "change");
point("mousemove", 0.01, 1);
point("mousemove", 0.01, 2);
set("map", "selectedIndex", 1, "change");
point("mousemove", 0.5, 0);
notes.push("few boxes drawn: " + (drawn.length < 50000));
set("map", "selectedIndex", 2, "change");
notes.push("narrow boxes: " + get("canvas").getContext("2d").getImageData(9, 18 + 9, 1, 1).data);
set("map", "selectedIndex", 3, "change");
set("inverted", "checked", false, "change");
notes.push(get("about").textContent.includes("3 events or updates were lost"));
set("kernel", "checked", false, "change");
set("native", "checked", false, "change");
point("mousemove", 0.5, 1);
point("mousemove", 0.01, 2);
notes.push("height: " + tree.height);
document.body.textContent = "NOTES\n" + notes.join("\n") + "\nEND";
</script>`

const wantNotes = `@small: 100 (100.00%)
</script><!--\x1b: 10 (10.00%)
b: 30 (30.00%)
a: 60 (60.00%)
leaf: 40 (40.00%)
</script><!--\x1b: 10 (10.00%)
Matched: 70 (70.00%)
leaf: 70 (70.00%)
a: 40 (40.00%)
@large: 100,000 (100.00%)
few boxes drawn: true
narrow boxes: 153,153,153,255
true
serve: 7 microseconds (100.00%)
parse: 5 microseconds (71.43%)
height: 3`

func TestFlameGraphInABrowser(t *testing.T) {
	chromium := need.Program(t, "chromium")
	small := mapOf(stackMap("@small"), 0,
		pathOf(30, "main", "b", "leaf", "leaf"), pathOf(20, "main", "a"), pathOf(40, "main", "a", "leaf"), pathOf(10, "main", "</script><!--\033"),
	)
	large, random := mapOf(stackMap("@large"), 0), rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		names := make([]string, 8)
		for depth := range names {
			names[depth] = fmt.Sprint("f", depth, "_", random.IntN(2<<depth))
		}
		large.Rows = append(large.Rows, pathOf(1, names...))
	}
	flat := mapOf(stackMap("@flat"), 0)
	for i := range 10_000 {
		flat.Rows = append(flat.Rows, pathOf(1, fmt.Sprint(i)))
	}
	mixed := mapOf(stackMap("@mixed"), 0,
		pathOf(2, "main", "serve", "eval", "parse", "sys_read"), pathOf(3, "start", "serve", "call", "parse"), pathOf(2, "main", "serve", "malloc"),
	)
	mixed.Unit = "microseconds"
	for _, row := range mixed.Rows {
		for _, frame := range row.Key.(*report.Stack).Frames {
			frame.Kind = map[string]report.FrameKind{"serve": report.Interpreted, "parse": report.Interpreted, "sys_read": report.Kernel}[frame.Function]
		}
	}
	page := record(t, "flamegraph", small, large, flat, mixed, report.Lost{Events: 3}).window()
	folder := t.TempDir()
	file := filepath.Join(folder, "page.html")
	if err := os.WriteFile(file, []byte(page+driver), 0o600); err != nil {
		t.Fatal(err)
	}
	// The page must need no network, so the browser is given none.
	shown, err := exec.Command(chromium, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
		"--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir="+folder, "--dump-dom", "file://"+file).Output()
	if err != nil {
		t.Fatal(err)
	}
	notes := regexp.MustCompile(`(?s)<body>NOTES\n(.*)\nEND`).FindSubmatch(shown)
	if notes == nil {
		t.Fatal("the page's scripts did not run to their end")
	}
	if got := html.UnescapeString(string(notes[1])); got != wantNotes {
		t.Errorf("got\n%s\nwant\n%s", got, wantNotes)
	}
}
