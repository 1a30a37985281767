# shellcheck shell=bash
# Shared by the scripts beside it.

# as_root COMMAND... runs a command as root, through sudo if need be.
as_root() {
	if [[ $EUID == 0 ]]; then "$@"; else sudo "$@"; fi
}

# need PROGRAM:PACKAGE... installs the Debian package of each program that is missing.
need() {
	local pair missing=()
	for pair; do
		PATH=$PATH:/usr/sbin:/sbin command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
	done
	((${#missing[@]})) || return 0
	echo "installing ${missing[*]}" >&2
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}
