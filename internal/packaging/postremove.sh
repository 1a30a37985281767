#!/bin/sh
set -e
if [ "$1" = remove ] && [ -e /etc/apparmor.d/wtfs ]; then
	apparmor_parser --remove /etc/apparmor.d/wtfs 2>/dev/null || true # it may not be loaded
	rm /etc/apparmor.d/wtfs
fi
