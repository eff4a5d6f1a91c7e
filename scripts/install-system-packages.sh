#!/usr/bin/env bash
# Installs those of the Debian or Ubuntu packages below, and of its arguments, that are missing.
set -euo pipefail

packages=(g++ cmake ninja-build ccache python3-dev python3-venv
          libhwy-dev libtbb-dev libfmt-dev nlohmann-json3-dev libflatbuffers-dev
          flatbuffers-compiler libcli11-dev libpcre2-dev libgtest-dev libgmock-dev libbenchmark-dev libboost-context-dev
          libopenmpi-dev openmpi-bin "$@")

if ! command -v apt-get >/dev/null; then
  echo "There is no apt-get here. If the build fails, install your system's: ${packages[*]}"
  exit 0
fi

missing=()
for package in "${packages[@]}"; do
  status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
  [[ $status == installed ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing ${missing[*]}"
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install --yes --no-install-recommends "${missing[@]}"
