package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// with returns an ordinary user's machine that has one file.
func with(t *testing.T, name, text string) machine {
	m := machine{root: t.TempDir(), confine: true}
	name = filepath.Join(m.root, name)
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
	return m
}

func TestEachProblemHasItsFix(t *testing.T) {
	user, root, sharing := with(t, "bin/fusermount3", ""), machine{privileged: true}, machine{allowOther: true}
	t.Setenv("PATH", user.root+"/bin")
	for name, c := range map[string]struct {
		got    Check
		status Status
		fix    string
	}{
		"no device":           {user.device(), Failed, "modprobe fuse"},
		"not setuid":          {user.fusermount(), Failed, "chmod u+s"},
		"not setuid, as root": {root.fusermount(), OK, ""},

		"allowed":            {user.userAllowOther(parseFuseConf(" user_allow_other # why\r\n")), OK, ""},
		"commented out":      {user.userAllowOther(parseFuseConf("#user_allow_other\n")), Warning, "/etc/fuse.conf"},
		"no newline, needed": {sharing.userAllowOther(parseFuseConf("user_allow_other")), Failed, "/etc/fuse.conf"},

		"few mounts":   {user.mountMax(parseFuseConf(""), 10), OK, ""},
		"near the max": {user.mountMax(parseFuseConf(""), 990), Warning, "mount_max = 1990"},
		"at the max":   {user.mountMax(parseFuseConf("mount_max = 50\n"), 50), Failed, "mount_max = 1050"},
		"no max":       {user.mountMax(parseFuseConf("mount_max = -1\n"), 5000), OK, ""},
		"root's max":   {root.mountMax(parseFuseConf(""), 5000), OK, ""},

		"Debian's switch": {with(t, "proc/sys/kernel/unprivileged_userns_clone", "0\n").namespaces(unix.EPERM), Failed, "userns_clone=1"},
		"Ubuntu's":        {with(t, "proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n").namespaces(unix.EPERM), Failed, "AppArmor"},
		"a container":     {user.namespaces(unix.EPERM), Failed, "wtfs.confine false"},
		"no mount API":    {user.mountAPI(unix.ENOSYS), Failed, "5.12"},
		"Linux 6.8":       {with(t, "proc/sys/kernel/osrelease", "6.8.0-41-generic\n").resend(), Warning, "6.9"},
		"Linux 6.12":      {with(t, "proc/sys/kernel/osrelease", "6.12.3\n").resend(), OK, ""},

		"low disk":  {user.freeSpace(500 << 20), Warning, "wtfs prune"},
		"full disk": {user.freeSpace(1 << 20), Failed, "wtfs prune"},
	} {
		if c.got.Status != c.status || !strings.Contains(c.got.Fix, c.fix) {
			t.Errorf("%s: got %+v, want %s and a fix with %q", name, c.got, c.status, c.fix)
		}
	}
}

func TestUnmountingNeedsMtab(t *testing.T) {
	without := with(t, "bin/fusermount3", "")
	t.Setenv("PATH", without.root+"/bin")
	if err := os.Chmod(without.root+"/bin/fusermount3", os.ModeSetuid|0o755); err != nil {
		t.Fatal(err)
	}
	if got := without.fusermount(); got.Status != Failed || !strings.Contains(got.Fix, "/etc/mtab") {
		t.Errorf("without /etc/mtab: got %+v, want a failure and a fix that makes it", got)
	}
	if got := with(t, "etc/mtab", "").fusermount(); got.Status != OK {
		t.Errorf("with /etc/mtab: got %+v, want %s", got, OK)
	}
}
