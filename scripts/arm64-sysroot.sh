#!/bin/sh
# Unpacks Debian's arm64 builds of some packages, and of all that they depend on, into a folder to cross-build against.
# apt gets lists and a cache of its own, so this needs no root and leaves the system's packages alone.
# Usage: arm64-sysroot.sh FOLDER PACKAGE...
set -eu

mkdir -p "$1"
sysroot=$(realpath "$1")
shift
[ "$(cat "$sysroot/packages.txt" 2>/dev/null)" != "$*" ] || exit 0

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/archives/partial"
: >"$state/status"
# Read after the system's settings, so that it can drop their hooks, which act on the system's own cache.
cat >"$state/apt.conf" <<EOF
#clear APT::Architectures;
#clear APT::Update;
APT { Architecture "arm64"; Architectures { "arm64"; }; Sandbox::User "$(id -un)"; };
Dir { State "$state"; State::status "$state/status"; Cache "$state"; };
EOF

echo "Unpacking arm64 packages into $sysroot: $*"
apt-get -c "$state/apt.conf" update -qq || echo "Some package lists could not be fetched; trying without them." >&2
apt-get -c "$state/apt.conf" install -qq --download-only --no-install-recommends "$@"
for package in "$state"/archives/*.deb; do
    dpkg -x "$package" "$sysroot"
done

# An absolute link would lead out of the folder.
find "$sysroot" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$sysroot$(readlink "$link")" "$link"
done
echo "$*" >"$sysroot/packages.txt"
