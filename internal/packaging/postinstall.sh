#!/bin/sh
# Installs the AppArmor profile where AppArmor is new enough to need it. An older
# one would fail to load it at every boot.
set -e
[ -e /etc/apparmor.d/abi/4.0 ] || exit 0
install -m 644 "${WTFS_PROFILE:-/usr/share/wtfs/apparmor}" /etc/apparmor.d/wtfs
if aa-enabled --quiet 2>/dev/null; then
	apparmor_parser --replace /etc/apparmor.d/wtfs || echo "wtfs: its AppArmor profile did not load; see 'wtfs doctor'" >&2
fi
