#!/usr/bin/env bash
# Starts a private daemon, copies real bytes between two kernels by both routes and checks them.
# usage: demo.sh PEERCOPYD PEERCOPY
set -euo pipefail
readonly daemon=$1 command=$2

# Under /tmp, because a socket's path must be short.
folder=$(mktemp -d /tmp/peercopy-demo.XXXXXX)
export PEERCOPY_ENDPOINT="unix:$folder/socket"
"$daemon" 2>"$folder/log" &
pid=$!
trap 'kill "$pid" 2>/dev/null; wait; rm -rf "$folder"' EXIT
until "$command" status >/dev/null 2>&1; do
  kill -0 "$pid" 2>/dev/null || { cat "$folder/log" >&2 && exit 1; }
  sleep 0.1
done

peercopy() {
  printf '\n$ peercopy %s\n' "${*//$folder\//}"
  "$command" "$@"
}

peercopy status
peercopy topo
peercopy kernel create left --dedicated
peercopy kernel create right --dedicated
head -c 256M /dev/urandom >"$folder/random.bin"
peercopy put "$folder/random.bin" original --on left
for route in direct staged; do
  peercopy alloc "$route" 256MiB --on right
  peercopy cp original "$route" --in-place --route "$route"
  "$command" get "$route" - | cmp - "$folder/random.bin"
  echo "The $route copy is identical to the file."
done
