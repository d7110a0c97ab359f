#!/usr/bin/env bash
# Gathers the built programs and the libraries that they load into a folder that can be moved.
# usage: package.sh FOLDER [--tests]     (through ./dev package, which builds first)
set -euo pipefail
readonly out=$1 tests=${2:-}
if [[ -n $tests && $tests != --tests ]]; then
  echo "usage: ./dev package [--tests]" >&2
  exit 2
fi

# Copies programs or libraries into a subfolder, and what they need from the environment into lib/.
ship() {
  local folder=$1 file library
  for file in "${@:2}"; do
    install -D "$file" "$out/$folder/${file##*/}"
    # shellcheck disable=SC2016  # The loader expands it.
    patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$out/$folder/${file##*/}"
    while read -r library; do
      [[ -e $out/lib/${library##*/} ]] && continue
      # conda's libraries already look beside themselves.
      x86_64-conda-linux-gnu-strip --strip-unneeded -o "$out/lib/${library##*/}" "$library"
    done < <(ldd "$file" | sed -n 's/.* => \(.*\) (0x.*/\1/p' | grep -F "$PEERCOPY_ENV")
  done
}

rm -rf "$out"
mkdir -p "$out"/{lib,include/peercopy,proto}
ship bin bazel-bin/server/peercopyd bazel-bin/client/cli/peercopy
ship lib bazel-bin/client/cpp/libpeercopy.so
cp lib/base/peercopy/*.h client/cpp/peercopy/*.h "$out/include/peercopy/"
cp -rL "$PEERCOPY_ENV/include/absl" "$out/include/"
cp -r proto/peercopy "$out/proto/"
# Programs link to the Abseil that the headers expose, and a linker wants the plain names.
for library in "$out"/lib/libabsl_*.so.*; do
  ln -s "${library##*/}" "${library%.so.*}.so"
done

if [[ -n $tests ]]; then
  ship tests bazel-bin/tests/engine/{conformance,large}_test bazel-bin/tests/benchmarks/baselines
  cp tests/gpu/*.sh tests/benchmarks/*.py tools/demo.sh "$out/tests/"
fi
echo "Made $out ($(du -sh "$out" | cut -f1))"
