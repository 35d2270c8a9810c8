#!/bin/sh
# Installs those of the named Debian packages that are missing.
# Usage: install-packages.sh PACKAGE...
set -eu

if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get. Assuming that it has its own versions of: $*" >&2
    exit 0
fi

# Leaves only the missing packages in the argument list.
for package; do
    shift
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
        set -- "$@" "$package"
done
[ $# -gt 0 ] || exit 0

if [ "$(id -u)" -eq 0 ]; then
    sudo=
elif command -v sudo >/dev/null; then
    sudo=sudo
else
    echo "Packages are missing, and there is no sudo. As root, run: apt-get update && apt-get install $*" >&2
    exit 1
fi

echo "Installing missing packages${sudo:+ with sudo}: $*"
$sudo apt-get update -qq || echo "Some package lists could not be updated; trying with those at hand." >&2
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$@"
