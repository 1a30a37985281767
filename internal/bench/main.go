// Command bench times wtfs beside its alternatives. scripts/bench prepares its
// inputs and runs it.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A contender is one way to do what a row measures. Only timed is timed.
type contender struct {
	label                string
	shell                *shell
	before, timed, after string
}

// A row compares contenders. They take turns, so that noise falls on all alike.
type row struct {
	name       string
	runs       int  // at most; 0 is as many as were asked for
	warm       bool // each has a turn first that does not count
	unrelated  bool // they do different things, so no ratio is shown
	contenders func() []contender
}

func main() {
	log.SetFlags(0)
	filter := flag.String("rows", "", "run the rows whose names match")
	runs := flag.Int("runs", 5, "turns for each contender")
	archive := flag.String("archive", "", "a tar file of small files")
	generate := flag.Int("generate", 0, "print a git fast-import stream with this many files")
	flag.Parse()
	if *generate > 0 {
		generateTree(*generate)
		return
	}
	wanted, err := regexp.Compile(*filter)
	if err != nil || flag.NArg() != 1 {
		log.Fatal("usage: scripts/bench [-as-user] [-rows REGEXP] [-runs N] [INPUT...]")
	}
	b := newBench(flag.Arg(0), *archive)
	defer b.close()
	fmt.Printf("\n## %s: %s files, as %s\n\n", filepath.Base(b.repo), b.main.run("git ls-files | wc -l"), b.main.run("id -un"))
	fmt.Println("| what | how | median | range | against the first |\n|---|---|---|---|---|")
	for _, r := range b.rows() {
		if wanted.MatchString(r.name) {
			r.measure(*runs)
		}
	}
	for _, g := range b.gauges() {
		if wanted.MatchString(g.name) {
			fmt.Printf("| %s | %s | | | |\n", g.name, g.read())
		}
	}
}

func (r row) measure(runs int) {
	if r.runs > 0 {
		runs = min(runs, r.runs)
	}
	contenders := r.contenders()
	times := make([][]time.Duration, len(contenders))
	for run := -1; run < runs; run++ {
		if run < 0 && !r.warm {
			continue
		}
		for i, c := range contenders {
			c.shell.run(c.before)
			start := time.Now()
			c.shell.run("{ " + c.timed + "; } >/dev/null")
			if run >= 0 {
				times[i] = append(times[i], time.Since(start))
			}
			c.shell.run(c.after)
		}
	}
	for i, c := range contenders {
		name, against := r.name, ""
		if i > 0 {
			name = ""
		}
		if i > 0 && !r.unrelated {
			against = ratio(median(times[0]), median(times[i]))
		}
		fmt.Printf("| %s | %s | %s | %s to %s | %s |\n", name, c.label, show(median(times[i])), show(slices.Min(times[i])), show(slices.Max(times[i])), against)
	}
}

func median(times []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func ratio(first, this time.Duration) string {
	if this < first {
		return fmt.Sprintf("%.3gx faster", float64(first)/float64(this))
	}
	return fmt.Sprintf("%.3gx the time", float64(this)/float64(first))
}

func show(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.3g ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.3g s", d.Seconds())
}

// generateTree makes directories of 16 short files, as many to a directory as Linux has.
func generateTree(files int) {
	out := bufio.NewWriter(os.Stdout)
	fmt.Fprint(out, "commit refs/heads/main\ncommitter bench <bench@example.com> 1700000000 +0000\ndata 4\nhuge\n")
	for i := range files {
		text := strings.Repeat(fmt.Sprintf("int value_%d;\n", i), 8)
		fmt.Fprintf(out, "M 100644 inline part%d/area%d/unit%d/source_file_%d.c\ndata %d\n%s\n", i>>14, i>>9&31, i>>4&31, i&15, len(text), text)
	}
	if err := out.Flush(); err != nil {
		log.Fatal(err)
	}
}
