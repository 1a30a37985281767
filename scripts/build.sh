# shellcheck shell=bash
# Shared by scripts/install and scripts/release, at the top of the checkout.

# version prints the checkout's version, in a form that dpkg can order.
version() {
	local described
	if described=$(git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null); then
		described=${described#v}
		echo "${described//-/+}"
	else
		git log -1 --date=format:%Y%m%d --format=0.0.0+%cd.g%h 2>/dev/null || echo 0.0.0
	fi
}

# build FILE VERSION builds a static wtfs, for GOARCH if that is set.
build() {
	CGO_ENABLED=0 go build -buildvcs=false -trimpath -o "$1" \
		-ldflags "-s -w -X github.com/wtfs-dev/wtfs/internal/cli.version=$2" ./cmd/wtfs
}

# manual PREFIX writes the man pages and the shell completions.
manual() {
	CGO_ENABLED=0 go run -buildvcs=false -trimpath ./internal/packaging/manual "$1"
}
