package rig

// A Podman is how to start a container in a shell: Run, any flags, Image, the command.
type Podman struct{ Run, Image string }

// Podman makes a root filesystem of the machine's own busybox and git, and
// keeps podman's state below r.Base.
func (r *Repo) Podman() Podman {
	r.T.Helper()
	r.Sh(r.Base, `mkdir -p rootfs/bin rootfs/usr/bin rootfs/usr/lib/git-core rootfs/tmp rootfs/etc; cd rootfs
		cp "$(command -v busybox)" bin/; for applet in $(bin/busybox --list); do [ -e bin/$applet ] || ln -s busybox bin/$applet; done
		cp /usr/bin/git usr/bin/; ln -s ../../bin/git usr/lib/git-core/git
		for library in $(ldd /usr/bin/git | grep -o '/[^ ]*'); do cp -L --parents $library .; done; chmod -R a+rX .`)
	Write(r.T, r.Base+"/home/.config/containers/containers.conf", "[engine]\ncgroup_manager = \"cgroupfs\"\nevents_logger = \"none\"\nlock_type = \"file\"\n")
	r.Setenv("CONTAINERS_CONF", r.Base+"/home/.config/containers/containers.conf")
	podman := "podman --runtime runc --log-level error --storage-driver vfs --root " + r.Base + "/podman --runroot " + r.Base + "/run/p --tmpdir " + r.Base + "/run/libpod"
	// Rootless podman keeps a process that holds its namespaces, and with them copies of our mounts.
	r.T.Cleanup(func() {
		r.Try(r.Base, "sh", "-c", "[ $(id -u) = 0 ] || { "+podman+" unshare rm -rf podman rootfs; "+podman+" system migrate; }")
	})
	return Podman{
		Run:   podman + " run --rm --network none --ulimit nofile=1024:1024 --ulimit nproc=1024:1024",
		Image: "--rootfs " + r.Base + "/rootfs",
	}
}
