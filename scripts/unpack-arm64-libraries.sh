#!/usr/bin/env bash
# Unpacks Debian's arm64 libraries into a new sysroot at the given path. apt gets lists and a cache of
# its own, so this needs no root and leaves the system's packages as they are.
set -euo pipefail

sysroot=$1
packages=(libc6-dev libhwy-dev libtbb-dev libfmt-dev nlohmann-json3-dev libflatbuffers-dev
          libcli11-dev libpcre2-dev libgtest-dev libgmock-dev libbenchmark-dev)

work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{lists,archives}/partial
touch "$work/status"
apt=(apt-get --quiet --quiet -o APT::Architecture=arm64 -o APT::Architectures=arm64
     -o Dir::State="$work" -o Dir::State::status="$work/status" -o Dir::Cache="$work"
     -o APT::Sandbox::User="$(id --user --name)" -o Debug::NoLocking=true)

"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends "${packages[@]}"
for archive in "$work"/archives/*.deb; do dpkg-deb --extract "$archive" "$work/sysroot"; done
mkdir -p "$(dirname "$sysroot")"
mv --no-target-directory "$work/sysroot" "$sysroot"
