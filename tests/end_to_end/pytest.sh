#!/usr/bin/env bash
# Runs pytest as a Bazel test, from the root of its runfiles.
set -euo pipefail
python=$(readlink -f external/conda/bin/python)
PATH="$(dirname "$python"):$PATH"
export PYTHONPATH=proto PYTHONDONTWRITEBYTECODE=1
exec "$python" -m pytest -q -p no:cacheprovider --junitxml="$XML_OUTPUT_FILE" "$@"
