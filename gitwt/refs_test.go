package gitwt

import (
	"maps"
	"testing"
)

func TestValidRefsAreThoseThatGitTakes(t *testing.T) {
	f := newFixture(t, "git init -q")
	for _, name := range []string{
		"a", "a/b", "v1./x", "v1.", "@", "@/x", "a@b", "a@{b", "a..b", ".a", "a/.b", "a.lock", "a.lock/b", "a//b", "a/", "",
		"a b", "a\tb", "a\x7f", "a~", "a^", "a:", "a?", "a*", "a[", "a]", `a\b`, "-a", "é", "\xff",
	} {
		ref := BranchRef(name)
		want, err := f.repo.Test("check-ref-format", string(ref))
		if f.must(err); ref.Valid() != want {
			t.Errorf("%q: got valid %t, want %t", ref, ref.Valid(), want)
		}
	}
}

func TestRefFilesReadAsGitReadsThem(t *testing.T) {
	f := newFixture(t, `git init -q -b main; git commit -q --allow-empty -m one
		for ref in heads/packed heads/moved heads/hidden heads/task/a heads/task/ab remotes/o/v1./x wtfs/1/base wtfs/12/base; do
			git update-ref refs/$ref HEAD
		done
		git tag -a -m tag v1; git pack-refs --all; git commit -q --allow-empty -m two
		for ref in heads/moved heads/task/loose wtfs/1/kept/x wtfs/2/base; do git update-ref refs/$ref HEAD; done
		git symbolic-ref refs/remotes/o/HEAD refs/heads/packed
		: >.git/refs/heads/hidden; git rev-parse HEAD >.git/refs/heads/main.lock
		mkdir elsewhere; git rev-parse HEAD >elsewhere/x; ln -s ../../elsewhere .git/refs/linked`)
	for _, c := range []struct {
		patterns []Ref
		count    int
	}{
		{[]Ref{"refs/"}, 9},
		{[]Ref{"refs/", "refs/wtfs/1/"}, 11},
		{[]Ref{"refs/wtfs/"}, 4},
		{[]Ref{"refs/heads/task/a", "", "refs/stash", "refs/heads/moved/below", "refs/heads/../.."}, 1},
		{[]Ref{"refs/heads/task"}, 3},
	} {
		direct, symbolic, err := f.repo.Refs(c.patterns...)
		f.must(err)
		want, wantSymbolic, err := f.repo.forEachRef(c.patterns)
		f.must(err)
		maps.DeleteFunc(want, func(ref Ref, _ OID) bool {
			return wantSymbolic[ref] != "" || c.patterns[0] == "refs/" && ref.Under(OwnRefs) && (len(c.patterns) == 1 || !ref.Under(c.patterns[1]))
		})
		if !maps.Equal(direct, want) || !maps.Equal(symbolic, wantSymbolic) || len(direct) != c.count {
			t.Errorf("%q: got %v and %v, want %d: %v and %v", c.patterns, direct, symbolic, c.count, want, wantSymbolic)
		}
	}
	f.sh("truncate -s -20 .git/packed-refs")
	if _, _, err := f.repo.Refs("refs/heads/main"); err == nil {
		t.Error("got no error from half of a packed-refs file")
	}
}

func TestUnmergedCountsOnlyWhatNobodyElseHas(t *testing.T) {
	f := newFixture(t, `git init -q -b main; edit() { echo $1 >$1; git add $1; git commit -qm $1; }
		edit root; git tag old; git switch -qc feature; edit a; git switch -qc work; edit b; edit c
		git switch -qc pushed main; edit p; git update-ref refs/remotes/o/pushed HEAD
		git switch -qc squashed main; edit s; edit t
		git switch -q main; git merge -q --squash squashed; git commit -qm squash; git switch -qc ahead; edit d`)
	id := func(rev string) OID { return OID(f.sh("git rev-parse " + rev)) }
	for _, c := range []struct {
		tips  []OID
		base  string
		asked bool
		want  int
	}{
		{[]OID{"", id("main")}, "main", false, 0},
		{[]OID{id("ahead"), id("ahead")}, "main", false, 1},
		{[]OID{id("pushed")}, "old", false, 0},
		{[]OID{id("work")}, "old", false, 3},
		{[]OID{id("work")}, "feature", true, 2},
		{[]OID{id("squashed")}, "old", false, 0},
		{[]OID{id("squashed"), id("ahead")}, "old", false, 1},
	} {
		u, err := f.repo.Unmerged(c.tips, id("main"))
		f.must(err)
		asked := false
		f.must(u.Discount(id(c.base), func() bool { asked = true; return true }))
		if f.must(u.DiscountAbsorbed()); u.Count != c.want || asked != c.asked {
			t.Errorf("%v from %s: got %d (asked %t), want %d (asked %t)", c.tips, c.base, u.Count, asked, c.want, c.asked)
		}
	}
}
