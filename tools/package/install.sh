#!/usr/bin/env bash
# Installs the package that this script is in, or upgrades an earlier one in one step.
# usage: install.sh [--check] --prefix DIR     (--check only tests the arguments)
set -euo pipefail
umask 022

fail() {
  echo "install: $2" >&2
  exit "$1"
}

check=
[[ ${1:-} == --check ]] && check=yes && shift
[[ $# == 1 && $1 == --prefix=* ]] && set -- --prefix "${1#*=}"
[[ $# == 2 && $1 == --prefix && -n $2 ]] || fail 2 "give --prefix DIR, such as --prefix /usr/local"
[[ $2 == "~"* ]] && fail 2 "the shell did not expand the ~ in $2"
prefix=$(realpath --canonicalize-missing --no-symlinks -- "$2")
# It is written into files for systemd, pkg-config and CMake, and into run paths.
[[ $prefix == *[\"\'\\\$%#\;:,\&\|[:cntrl:]]* ]] &&
  fail 2 "the prefix cannot have quotes, control characters or any of \\ \$ % # ; : , & |"
existing=$prefix
until [[ -e $existing ]]; do existing=$(dirname "$existing"); done
[[ -d $existing && -w $existing ]] || fail 1 "$existing is not a folder that you can write to"
[[ -n $check ]] && exit

package=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
version=$("$package/bin/peercopy" --version)
# The libraries stay out of PREFIX/lib, where other programs would take our libstdc++ or libssl.
readonly home=${prefix%/}/lib/peercopy
readonly current=$home/current
[[ $(realpath --canonicalize-missing "$home")/ == "$package"/* ]] &&
  fail 2 "the prefix cannot be inside the package"
mkdir -p "$home/releases"
exec 9<"$home"
flock 9

release=$(mktemp -d "$home/releases/$version.XXXXXX")
trap 'rm -rf "$release"' EXIT
cp -RP --preserve=mode "$package/." "$release"
chmod -R go=rX "$release"

# Writes standard input to a file under the prefix.
write() {
  mkdir -p "$(dirname "$prefix/$1")"
  cat >"$prefix/$1"
}

sed "s|/usr/local|${prefix%/}|g" "$package/deploy/systemd/peercopyd.service" |
  write lib/systemd/system/peercopyd.service
write lib/sysusers.d/peercopy.conf <"$package/deploy/systemd/sysusers.conf"
[[ -e $prefix/etc/peercopy/peercopyd.toml ]] ||
  write etc/peercopy/peercopyd.toml <"$package/deploy/systemd/peercopyd.toml"
# Some builds of pkg-config overwrite a variable named prefix with a guess.
sed "s|{prefix}|{root}|g; s|^prefix=.*|root=${current// /\\\\ }|" \
  "$package/lib/pkgconfig/peercopy.pc" | write lib/pkgconfig/peercopy.pc
echo "include(\"$current/lib/cmake/peercopy/peercopy-config.cmake\")" |
  write lib/cmake/peercopy/peercopy-config.cmake
mkdir -p "$prefix/bin"

# A running keeper finds each worker through this link, so it never meets half a release.
previous=$(readlink "$current") || true
ln -sfn "releases/${release##*/}" "$current.new"
trap - EXIT
mv -T "$current.new" "$current"
for program in "$release"/bin/*; do
  ln -sfn "$current/bin/${program##*/}" "$prefix/bin/${program##*/}"
done

# The previous one stays, for a worker that is just starting and for going back. So does any that
# a process runs from, since a keeper starts the same worker again until a reload succeeds.
running=$(readlink /proc/[0-9]*/exe) || true
for old in "$home"/releases/*; do
  [[ $old == "$release" || $old == "$home/$previous" || $running == *"/releases/${old##*/}/"* ]] ||
    rm -rf "$old"
done
echo "Installed peercopy $version in $prefix."
[[ -z $previous ]] || echo "To upgrade a running daemon: systemctl reload peercopyd, or peercopyd --reload PID."
