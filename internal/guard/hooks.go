package guard

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

const (
	refsHook    = "reference-transaction"
	foreignFile = "wtfs-foreign-refs"

	// relayDir has the hooks when core.hooksPath is set, each of which runs the
	// one of its name there.
	relayDir = "wtfs-hooks"
)

// hookNames are the hooks that a git client runs.
var hookNames = strings.Fields(`applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit
	prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-auto-gc
	post-rewrite sendemail-validate post-index-change`)

// refsScript refuses to move others' refs, and has every other change published
// before the git command that made it returns. Its arguments are the list of
// foreign refs, the file to look up, and the user's hook of the same name.
const refsScript = `#!/bin/sh
updates=
while read -r old new ref; do
	updates="$updates$old $new $ref
"
	case $1:$ref in prepared:refs/heads/* | prepared:refs/tags/*)
		# A deletion has zeros on both sides.
		case $new in *[!0]*) [ "$old" = "$new" ] && continue ;; esac
		if grep -qxF -e "$ref" %[1]s 2>/dev/null; then
			echo "wtfs: $ref is not this sandbox's to change; work on a branch of its own" >&2
			exit 1
		fi
	esac
done
[ "$1" = committed ] && [ -e %[2]s ]
[ -x %[3]s ] || exit 0
printf %%s "$updates" | %[3]s "$@"
`

// writeHooks gives the agent's git the user's hooks, and ours.
func (g *Guard) writeHooks(hooksPath string) error {
	script := func(theirs string) string {
		return fmt.Sprintf(refsScript, shellescape.Quote(g.Inside+"/git/"+foreignFile), shellescape.Quote(g.RefsFile), shellescape.Quote(theirs))
	}
	err := g.private.Put("hooks/"+refsHook, script(g.sharedInside("hooks/"+refsHook)), 0o777)
	if g.linkHooks(); hooksPath == "" {
		return err
	}
	for _, name := range hookNames {
		theirs := shellescape.Quote(hooksPath + "/" + name)
		err = errors.Join(err, g.private.Put(relayDir+"/"+name, "#!/bin/sh\n[ -x "+theirs+" ] || exit 0\nexec "+theirs+` "$@"`+"\n", 0o777))
	}
	return errors.Join(err, g.private.Put(relayDir+"/"+refsHook, script(hooksPath+"/"+refsHook), 0o777))
}

// linkHooks links to each of the repository's hooks, unless the agent has
// installed its own of that name.
func (g *Guard) linkHooks() {
	links := map[string]string{}
	shared, _ := os.ReadDir(g.repo.Path("hooks")) // there may be none
	for _, e := range shared {
		if name := "hooks/" + e.Name(); e.Name() != refsHook && !strings.HasSuffix(name, ".sample") {
			links[name] = g.sharedInside(name)
		}
	}
	for name, was := range g.ledger.Hooks {
		if have, _ := g.private.Readlink(name); have == was && links[name] != was {
			_ = g.private.Remove(name) // the agent has just done so
		}
	}
	for name, target := range links {
		_ = g.private.Symlink(target, name) // the name is taken
	}
	g.ledger.Hooks, g.ledger.dirty = links, true
}
