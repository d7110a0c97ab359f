#!/usr/bin/env bash
# Adds to OUT/peercopy what installs it and what makes an image of it, and packs it.
# usage: tarball.sh OUT VERSION
set -euo pipefail
readonly out=$1/peercopy name=peercopy-$2
readonly root=$out/deploy/image

install tools/package/install.sh "$out/"
cp -rL deploy "$out/"
rm -f "$out/deploy/BUILD"

# The image has no base, so it brings the glibc that the programs were linked to. The NVIDIA driver
# and name lookups load some of these at run time.
mkdir -p "$root/usr/lib64"
for library in ld-linux-x86-64.so.2 lib{c,m}.so.6 libpthread.so.0 lib{rt,util}.so.1 \
  lib{dl,resolv,nss_dns,nss_files}.so.2; do
  x86_64-conda-linux-gnu-strip --strip-unneeded --no-merge-notes -o "$root/usr/lib64/$library" \
    "$PEERCOPY_ENV/x86_64-conda-linux-gnu/sysroot/lib64/$library"
done

# An empty volume gets the owner and the contents of the folder that it is mounted on. Clients mount
# the tenant's on /run/peercopy, so that must hold nothing.
mkdir -p "$root"/run/{peercopy,tenants/default}

# The daemon runs as another user than the one who built it.
chmod -R u+w,go=rX "$out"
tar --create --gzip --file "$1/$name-linux-x86_64.tar.gz" --directory "$1" --sort=name \
  --owner=0 --group=0 --numeric-owner --transform "s,^peercopy,$name,S" peercopy
