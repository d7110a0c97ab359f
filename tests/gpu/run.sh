#!/usr/bin/env bash
# The GPU tests, for the package: run it as tests/run.sh there. It needs only the NVIDIA driver, and
# uses compute-sanitizer, and PyTorch with pytest, where they are installed.
# usage: run.sh [STEP...]
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")" || exit
PATH="$PWD/../bin:$PATH"
readonly skip=77

conformance() { ./conformance_test --gtest_filter='*Gpu*' --gtest_brief=1; }

batches() { ./batch_test --gtest_filter='*Gpu*' --gtest_brief=1; }

large() { ./large_test --gtest_filter='*Gpu*' --gtest_brief=1; }

sanitizer() {
  command -v compute-sanitizer >/dev/null || return "$skip"
  # Running out of memory on purpose would be reported as an error.
  for test in conformance batch; do
    compute-sanitizer --error-exitcode 1 --leak-check full \
      "./${test}_test" --gtest_filter='*Gpu*:-*OutOfMemory*' --gtest_brief=1
  done
}

run_pytest() {
  python3 -c 'import pytest' 2>/dev/null || return "$skip"
  [[ -e $folder/site ]] || python3 -m zipfile --extract ../../peercopy-*.whl "$folder/site"
  PYTHONPATH=$folder/site python3 -m pytest -qs --tb=short "$@"
}

pytorch() {
  python3 -c 'import torch' 2>/dev/null || return "$skip"
  run_pytest torch_test.py
}

models() {
  python3 -c 'import torch, transformers' 2>/dev/null || return "$skip"
  run_pytest model_test.py
}

buffers() { PEERCOPY_PLATFORM=cuda run_pytest buffers_test.py; }

remote() { PEERCOPY_PLATFORM=cuda run_pytest remote_test.py remote_faults_test.py; }

recovery() {
  ./takeover_test --gtest_filter='*Gpu*' --gtest_brief=1
  PEERCOPY_PLATFORM=cuda PEERCOPY_KILLS=50 run_pytest fault_test.py crash_test.py
}

round_trip() {
  # Writing it in parts side by side is much faster than one read of /dev/urandom.
  for part in {0..9}; do
    dd if=/dev/urandom of="$folder/in" bs=1M count=512 seek=$((part * 512)) conv=notrunc \
      iflag=fullblock status=none &
  done
  wait
  peercopy kernel create left --dedicated
  peercopy kernel create right --dedicated
  peercopy put "$folder/in" first --on left
  peercopy cp first second --on right --route direct
  peercopy cp second third --on left --route staged
  peercopy get third "$folder/out"
  cmp "$folder/in" "$folder/out"
  rm "$folder/in" "$folder/out"
  peercopy kernel rm left --force
  peercopy kernel rm right --force
}

steps=("$@")
((${#steps[@]} > 0)) ||
  steps=(conformance batches large round_trip pytorch models buffers remote recovery sanitizer)
if ! ldconfig -p | grep -q libcuda.so.1 && [[ ! -e /dev/nvidiactl ]]; then
  echo "0 passed, 0 failed, ${#steps[@]} skipped"
  exit
fi

folder=$(mktemp -d /tmp/peercopy-test.XXXXXX)
export PEERCOPY_ENDPOINT="unix:$folder/socket"
peercopyd --platform cuda &
daemon=$!
trap 'kill "$daemon"; wait; rm -rf "$folder"' EXIT
until peercopy status 2>/dev/null; do
  kill -0 "$daemon" || exit
  sleep 0.2
done

passed=0 failed=0 skipped=0
for step in "${steps[@]}"; do
  echo "== $step"
  (
    set -e
    "$step"
  )
  case $? in
    0) passed=$((passed + 1)) ;;
    "$skip") skipped=$((skipped + 1)) ;;
    *) failed=$((failed + 1)) ;;
  esac
done
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
