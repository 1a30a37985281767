package journal

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// inIntake has node 1 in Badger, and nodes 2 to 100 only in the intake.
func inIntake(t *testing.T) string {
	j := open(t, filepath.Join(t.TempDir(), "journal"))
	defer func() { must(t, j.Close()) }()
	j.syncDue.Store(true)
	commit(t, j, 1, 1)
	must(t, j.Sync())
	commit(t, j, 2, 100)
	if len(j.intake.writes) != 99 {
		t.Fatalf("the intake has %d records, want 99", len(j.intake.writes))
	}
	return killed(t, j)
}

func TestTheIntakeSurvivesAKill(t *testing.T) {
	if n := count(t, inIntake(t)); n != 100 {
		t.Errorf("got %d nodes, want 100", n)
	}
}

func TestATornIntakeLeavesAPrefix(t *testing.T) {
	dir := inIntake(t)
	must(t, scribble(dir+"/intake", 5000))
	if n := count(t, dir); n < 2 || n >= 100 {
		t.Errorf("got %d nodes, want from 2 to 99", n)
	}
}

// A power cut can keep the intake and lose the transactions before it.
func TestAnIntakeThatFollowsAGapIsDropped(t *testing.T) {
	j := open(t, inIntake(t))
	j.syncDue.Store(true)
	early := killed(t, j)
	transact(t, j, 101, 101)
	commit(t, j, 102, 110)
	must(t, errors.Join(os.Rename(killed(t, j)+"/intake", early+"/intake"), j.Close()))
	if n := count(t, early); n != 100 {
		t.Errorf("got %d nodes, want 100", n)
	}
}

func TestReadsMatchAMap(t *testing.T) {
	const seed = 1
	rng, want := rand.New(rand.NewPCG(seed, 0)), map[string]string{}
	j := open(t, filepath.Join(t.TempDir(), "journal"))
	someKey := func() string { return fmt.Sprintf("k%02d", rng.IntN(100)) }
	for step := range 3000 {
		var b Batch
		for range 1 + rng.IntN(3) {
			if key := someKey(); rng.IntN(3) == 0 {
				b.delete([]byte(key))
				delete(want, key)
			} else {
				want[key] = strings.Repeat(fmt.Sprint(step), rng.IntN(3)<<rng.IntN(15))
				b.put([]byte(key), append([]byte{}, want[key]...))
			}
		}
		must(t, j.Commit(&b))
		if step%300 == 0 {
			next := open(t, killed(t, j))
			must(t, j.Close())
			j = next
		}
		key := someKey()
		if got, wanted := read(t, j, key), expect(want, key); !slices.Equal(got, wanted) {
			t.Fatalf("seed %d, step %d, around %s: got %.20q, want %.20q", seed, step, key, got, wanted)
		}
	}
	must(t, j.Close())
}

// read gets a key, and scans its neighbours.
func read(t *testing.T, j *Journal, key string) (lines []string) {
	_, err := j.get([]byte(key), func(value []byte) error {
		lines = append(lines, "="+string(value))
		return nil
	})
	must(t, errors.Join(err, j.scan([]byte(key[:2]), func(rest, value []byte) error {
		lines = append(lines, string(rest)+"="+string(value))
		return nil
	})))
	return lines
}

func expect(m map[string]string, key string) (lines []string) {
	if value, found := m[key]; found {
		lines = append(lines, "="+value)
	}
	for _, k := range slices.Sorted(maps.Keys(m)) {
		if rest, near := strings.CutPrefix(k, key[:2]); near {
			lines = append(lines, rest+"="+m[k])
		}
	}
	return lines
}
