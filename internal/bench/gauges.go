package main

import (
	"fmt"
	"strconv"
	"time"
)

// A gauge is a figure that is not a race.
type gauge struct {
	name string
	read func() string
}

// The daemon's two processes, their peak resident memory in MiB, and their CPU time in ticks.
const (
	daemonPIDs = `$(wtfs daemon status | tr -c '0-9\n' ' ' | awk '{print $1, $2}')`
	peakMemory = `for p in ` + daemonPIDs + `; do cat /proc/$p/status; done | awk '/^VmHWM/ {k += $2} END {print int(k / 1024)}'`
	idleTicks  = `pids="` + daemonPIDs + `"; ticks() { for p in $pids; do cat /proc/$p/stat; done | awk '{t += $14 + $15} END {print t}'; }
		sleep 3; before=$(ticks); sleep 10; echo $(($(ticks) - before))`
)

func (b *bench) gauges() []gauge {
	return []gauge{{"disk", b.disk}, {"50 at once", b.fiftyAtOnce}, {"500 sandboxes", b.fiveHundred}}
}

// afresh keeps what one row has left from weighing on the next.
func (b *bench) afresh() {
	b.leavePlaces()
	b.main.run(reset)
}

func (b *bench) number(script string) float64 {
	n, err := strconv.ParseFloat(b.main.run(script), 64)
	if err != nil {
		panic(err)
	}
	return n
}

func (b *bench) time(script string) time.Duration {
	start := time.Now()
	b.main.run(script)
	return time.Since(start)
}

func (b *bench) disk() string {
	const used = `du -sk .git | cut -f1`
	b.afresh()
	checkout, empty := b.number(`du -sk --exclude=.git . | cut -f1`), b.number(used)
	first := b.number(`wtfs new first >/dev/null; ` + used)
	second := b.number(`wtfs new second >/dev/null; ` + used)
	return fmt.Sprintf("a checkout %.0f MiB; an untouched sandbox %.2f MiB (%.2f%%); the daemon's own, once, %.0f MiB",
		checkout/1024, (second-first)/1024, 100*(second-first)/checkout, (2*first-empty-second)/1024)
}

func (b *bench) fiftyAtOnce() string {
	b.afresh()
	took := b.time(`for i in $(seq 50); do wtfs new s$i >/dev/null & done; wait`)
	return fmt.Sprintf("%s made in %s, daemon start included; its peak memory %s MiB",
		b.main.run(`git branch --list 'task/*' | wc -l`), show(took), b.main.run(peakMemory))
}

func (b *bench) fiveHundred() string {
	b.afresh()
	var times, lists []time.Duration
	var coldList time.Duration
	for i := 1; i <= 500; i++ {
		times = append(times, b.time(fmt.Sprint("wtfs new s", i)))
		if i == 100 {
			for range 5 {
				lists = append(lists, b.time("wtfs list"))
			}
			b.main.run(`for p in "$PWD".wtfs/*; do echo >"$p/edited"; done`)
			coldList = b.time("wtfs list")
		}
	}
	return fmt.Sprintf("new: %s for the first ten, %s for the last; peak memory %s MiB; %s ticks of CPU in 10 idle seconds; "+
		"list of 100: %s, and %s when all have just changed",
		show(median(times[1:11])), show(median(times[490:])), b.main.run(peakMemory), b.main.run(idleTicks), show(median(lists)), show(coldList))
}
