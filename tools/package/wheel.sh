#!/usr/bin/env bash
# Makes the Python client's wheel, with the libraries that it loads.
# usage: wheel.sh BUILT OUT VERSION
set -euo pipefail
# shellcheck source=tools/package/libraries.sh
source tools/package/libraries.sh
readonly extension=$1/client/python/peercopy/_native.abi3.so out=$2 version=$3

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
readonly libraries=$root/peercopy.libs metadata=$root/peercopy-$version.dist-info
mkdir "$root/peercopy" "$libraries" "$metadata"
cp client/python/peercopy/{*.py,*.pyi,py.typed} "$root/peercopy/"
install "$extension" "$root/peercopy/"
copy_libraries "$extension" "$libraries"
# A process has one unwinder, the system's.
rm -f "$libraries"/libgcc_s.*

# Another module may bring its own libstdc++, libssl or gRPC. The loader would take a library or a
# symbol of one for the other's, so all of ours get new names.
readonly symbols=$root/symbols
x86_64-conda-linux-gnu-nm --dynamic --defined-only --without-symbol-versions "$libraries"/* |
  awk 'NF == 3 && $2 != "A" { print $3, $3 ".peercopy" }' | sort --unique >"$symbols"
renames=()
for library in "$libraries"/*; do
  name=${library##*/}
  renames+=(--replace-needed "$name" "peercopy-$name")
  patchelf --set-soname "peercopy-$name" --output "$libraries/peercopy-$name" "$library"
  rm "$library"
done
for file in "$libraries"/* "$root/peercopy/${extension##*/}"; do
  patchelf --rename-dynamic-symbols "$symbols" "$file"
  patchelf "${renames[@]}" "$file"
  patchelf --force-rpath --set-rpath "\$ORIGIN/../peercopy.libs" "$file"
done

rm "$symbols"
cp "$out/peercopy/NOTICES" "$metadata/"

cat >"$metadata/METADATA" <<END
Metadata-Version: 2.1
Name: peercopy
Version: $version
Summary: The client of peercopyd, which keeps buffers on GPUs and copies between them
Requires-Python: >=3.12
END
cat >"$metadata/WHEEL" <<END
Wheel-Version: 1.0
Generator: peercopy
Root-Is-Purelib: false
Tag: cp312-abi3-manylinux_2_28_x86_64
END
python -m wheel pack --dest-dir "$out" "$root" >/dev/null
