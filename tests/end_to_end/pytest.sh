#!/usr/bin/env bash
# Runs pytest as a Bazel test, from the root of its runfiles.
set -euo pipefail
python=$(readlink -f external/conda/bin/python)
PATH="$(dirname "$python"):$PATH"
export PEERCOPY_ENV=${python%/bin/*}
export PYTHONPATH=client/python:proto PYTHONDONTWRITEBYTECODE=1
exec "$python" -m pytest -q --tb=short -p no:cacheprovider --junitxml="$XML_OUTPUT_FILE" "$@"
