#!/usr/bin/env bash
# Gathers the built programs and the libraries that they load into OUT/peercopy, a folder that can
# be moved, and makes its tarball and the Python wheel beside it.
# usage: package.sh BUILT OUT [--tests]     (through ./dev package, which builds first)
set -euo pipefail
# shellcheck source=tools/package/libraries.sh
source tools/package/libraries.sh
readonly built=$1 out=$2/peercopy tests=${3:-}
if [[ -n $tests && $tests != --tests ]]; then
  echo "usage: ./dev package [--tests]" >&2
  exit 2
fi

# Copies programs or libraries into a subfolder, and what they need into lib/.
ship() {
  local folder=$1 file
  for file in "${@:2}"; do
    install -D "$file" "$out/$folder/${file##*/}"
    patchelf --force-rpath --set-rpath "\$ORIGIN/../lib" "$out/$folder/${file##*/}"
    copy_libraries "$file" "$out/lib"
  done
}

rm -rf "$out" "$2"/peercopy-*.{whl,tar.gz}
mkdir -p "$out"/{lib/pkgconfig,include/peercopy,proto}
ship bin "$built"/server/{peercopyd,peercopy-worker} "$built"/client/cli/peercopy
ship lib "$built"/client/cpp/libpeercopy.so
cp lib/base/peercopy/*.h client/cpp/peercopy/*.h "$out/include/peercopy/"
cp -rL "$PEERCOPY_ENV/include/absl" "$out/include/"
cp -rL examples "$out/"
rm -f "$out/examples/BUILD"
install -D -m 644 -t "$out/proto/peercopy/v1" proto/peercopy/v1/*.proto
install -D -m 644 -t "$out/lib/cmake/peercopy" tools/package/peercopy-config.cmake

# Programs link to the Abseil that the headers expose, and a linker wants the plain names.
abseil=()
for library in "$out"/lib/libabsl_*.so.*; do
  ln -s "${library##*/}" "${library%.so.*}.so"
  abseil+=("-l:$(basename "${library%.so.*}").so")
done
version=$("$out/bin/peercopy" --version)
sed "s/@VERSION@/$version/; s/@ABSEIL@/${abseil[*]}/" tools/package/peercopy.pc.in \
  >"$out/lib/pkgconfig/peercopy.pc"
python -X utf8 tools/package/notices.py "$PEERCOPY_ENV" "$out/lib" >"$out/NOTICES"
tools/package/wheel.sh "$built" "$2" "$version"
tools/package/tarball.sh "$2" "$version"

if [[ -n $tests ]]; then
  ship tests "$built"/tests/engine/{batch,conformance,large,takeover}_test \
    "$built"/tests/{benchmarks/baselines,gpu/libfault.so}
  cp tests/gpu/*.{sh,py} tests/benchmarks/*.py tests/end_to_end/{conftest,peers,watching,{buffers,crash,remote,remote_faults}_test}.py \
    tools/demo.sh "$out/tests/"
fi
echo "Made $out ($(du -sh "$out" | cut -f1))," "$2"/peercopy-*.tar.gz and "$2"/peercopy-*.whl
