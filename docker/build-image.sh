#!/usr/bin/env bash
# Builds localhost/reranker-opensearch:VERSION from Debian and conda-forge packages.
# Needs root, debootstrap, and a PYTHON that has reranker installed.
#
#   sudo PYTHON=.venv/bin/python BUILDER=docker docker/build-image.sh 3.5
set -euo pipefail
umask 022

version=${1:-3.5}
context=$(mktemp -d)
trap 'rm -rf --one-file-system "$context"' EXIT

prefix=$("${PYTHON:-python3}" -m reranker.launch.install "$version")
cp -a "$prefix" "$context/engine"

debootstrap --variant=minbase --include=curl bookworm "$context/rootfs" >/dev/null
rm -rf "$context"/rootfs/dev/* "$context/rootfs/var/cache/apt"

cp "$(dirname "$0")/Dockerfile" "$context"
"${BUILDER:-docker}" build --network none --tag "localhost/reranker-opensearch:$version" "$context"
