# scripts/release sets the variables, and runs nfpm at the top of the checkout.
name: wtfs
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: vcs
maintainer: ${MAINTAINER}
description: |
  instant, isolated git worktrees for coding agents
  wtfs gives each coding agent its own git worktree through FUSE, without a
  checkout, and keeps agents from stepping on each other.
depends:
  - fuse3
  - git (>= 1:2.39)
umask: 0o022
contents:
  - src: ${STAGE}
    dst: /usr
    type: tree
    expand: true
scripts:
  postinstall: internal/packaging/postinstall.sh
  postremove: internal/packaging/postremove.sh
deb:
  triggers:
    # postinstall runs again when AppArmor 4 arrives after wtfs, as with a new release of Ubuntu.
    interest_noawait:
      - /etc/apparmor.d/abi/4.0
