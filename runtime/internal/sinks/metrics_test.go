package sinks

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"sonde/runtime/internal/report"
	"sonde/tests/need"
)

// scrape leaves out the comments.
func scrape(t *testing.T, maps ...*report.Map) string {
	t.Helper()
	var page strings.Builder
	if err := WritePrometheus(&page, maps); err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(`(?m)^#.*\n`).ReplaceAllString(page.String(), "")
}

func TestMetricNames(t *testing.T) {
	one := report.Row{Value: report.Int(1)}
	expect(t, scrape(t,
		mapOf(&report.Schema{Name: "@", Adds: true}, 0, one),
		mapOf(&report.Schema{Name: "@readBytes_total", Adds: true}, 0, one),
		mapOf(&report.Schema{Name: "@wait_us", Unit: "microseconds", Adds: true}, 0, one),
		mapOf(&report.Schema{Name: "@wait_ms", Unit: "milliseconds", Adds: true}, 0, one),
		mapOf(&report.Schema{Name: "@read_kb"}, 0, one),
		mapOf(&report.Schema{Name: "@m"}, 0, one),
		mapOf(&report.Schema{Name: "@open_count"}, 0, one),
		mapOf(&report.Schema{Name: "@keys", Keys: []report.Key{{Name: "le"}, {Name: "__name__"}, {Name: "_1"}, {Name: "name"}}}, 0,
			report.Row{Key: report.Tuple{str("a"), str("b"), str("c"), str("d")}, Value: report.Int(1)}),
	), `sonde_samples_total 1
sonde_read_bytes_total 1
sonde_wait_seconds_total 0.000001
sonde_wait_seconds_2_total 0.001
sonde_readkb 1
sonde_mapm 1
sonde_open_count_value 1
sonde_keys{le_2="a",name="b",key1="c",name_2="d"} 1
`)
}

func TestPromtoolTakesAnyName(t *testing.T) {
	promtool := need.Program(t, "promtool")
	words := strings.Fields(`x _ 1 s ms us ns sec b kb mb gb tb pb m h d n k KB HTTPRequests aB total count sum bucket counter gauge histogram summary
		untyped bytes seconds kilobytes kilo milliseconds microseconds minutes hours days weeks bits megabits inches miles kelvin kelvins`)
	var maps []*report.Map
	for _, first := range append(words, "") {
		for _, second := range append(words, "") {
			name := "@" + first + "_" + second
			keys := []report.Key{{Name: first}, {Name: second}, {Name: "quantile"}}
			key := report.Tuple{str("\"\\\n\xff"), str("} 1"), str("")}
			maps = append(maps,
				mapOf(&report.Schema{Name: name, Keys: keys}, 0, report.Row{Key: key, Value: report.Int(1)}),
				mapOf(&report.Schema{Name: name, Keys: keys, Adds: true}, 0, report.Row{Key: key, Value: report.Int(1)}),
				mapOf(&report.Schema{Name: name, Kind: report.HistogramMap, Scale: report.Scale{Max: 1, Step: 1}}, 0))
		}
	}
	var page strings.Builder
	if err := WritePrometheus(&page, maps); err != nil {
		t.Fatal(err)
	}
	check := exec.Command(promtool, "check", "metrics")
	check.Stdin = strings.NewReader(page.String())
	if said, err := check.CombinedOutput(); err != nil {
		t.Errorf("%v: %.2000s", err, said)
	}
}

func TestBucketsDoNotDependOnTheSamples(t *testing.T) {
	linear := &report.Schema{Name: "@x", Kind: report.HistogramMap, Scale: report.Scale{Min: 10, Max: 30, Step: 10}}
	// The samples are 5, 15, 15 and 99.
	samples := report.Histogram{Buckets: []report.Bucket{{Index: 0, Value: 1}, {Index: 1, Value: 2}, {Index: 3, Value: 1}}, Sum: 134}
	const form = "sonde_x_bucket{le=\"9\"} %d\nsonde_x_bucket{le=\"19\"} %d\nsonde_x_bucket{le=\"29\"} %d\nsonde_x_bucket{le=\"+Inf\"} %d\nsonde_x_sum %d\nsonde_x_count %[4]d\n"
	expect(t, scrape(t, mapOf(linear, 0, report.Row{Value: samples})), fmt.Sprintf(form, 1, 3, 3, 4, 134))
	expect(t, scrape(t, mapOf(linear, 0)), fmt.Sprintf(form, 0, 0, 0, 0, 0))

	for bits := range 6 {
		schema := &report.Schema{Name: "@x", Kind: report.HistogramMap, Scale: report.Scale{Bits: bits}}
		extremes := report.Histogram{Buckets: []report.Bucket{{Index: 0, Value: 1}, {Index: uint64(64-bits) << bits, Value: 1}}}
		page := scrape(t, mapOf(schema, 0, report.Row{Value: extremes}))
		if !strings.HasPrefix(page, "sonde_x_bucket{le=\"0\"} 1\n") || !strings.Contains(page, fmt.Sprintf("{le=\"%d\"} 1\nsonde_x_bucket{le=\"+Inf\"} 2\n", 1<<40-1)) {
			t.Errorf("with %d bits:\n%s", bits, page)
		}
		if lines := strings.Count(page, "\n"); lines != SeriesPerRow(schema) {
			t.Errorf("with %d bits there are %d series, not %d", bits, lines, SeriesPerRow(schema))
		}
	}
}

func TestKeysThatAreSpeltAlike(t *testing.T) {
	rows := []report.Row{{Key: report.Symbol("f"), Value: report.Int(1)}, {Key: report.Symbol("f #2"), Value: report.Int(2)}, {Key: report.Symbol("f"), Value: report.Int(4)}}
	keys := []report.Key{{Name: "at"}}
	expect(t, scrape(t, mapOf(&report.Schema{Name: "@x", Keys: keys, Adds: true}, 0, rows...)), "sonde_x_total{at=\"f\"} 5\nsonde_x_total{at=\"f #2\"} 2\n")
	expect(t, scrape(t, mapOf(&report.Schema{Name: "@x", Keys: keys}, 0, rows...)), "sonde_x{at=\"f\"} 1\nsonde_x{at=\"f #2\"} 2\nsonde_x{at=\"f #3\"} 4\n")
}

func TestACallPathHasNoBoxForTheLackOfAContainer(t *testing.T) {
	schema := &report.Schema{Name: "@", Keys: []report.Key{{Name: "pod_name"}, {Name: "comm"}, {Kind: report.UserStackKey}}}
	expect(t, record(t, "folded", mapOf(schema, 0,
		report.Row{Key: report.Tuple{str(""), str(""), stackOf("main")}, Value: report.Int(1)},
		report.Row{Key: report.Tuple{str("web"), str("app"), stackOf("main")}, Value: report.Int(2)},
	)).window(), "[empty];main 1\nweb;app;main 2\n")
}
