#!/bin/sh
# Builds the wheel, installs it in a fresh environment, and grades the demo with it in an empty folder.
set -eu
cd "$(dirname "$0")/.."
uv=${UV:-uv}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$uv" build -q --out-dir "$scratch/dist"
"$uv" venv -q --python .venv/bin/python "$scratch/venv"
"$uv" pip install -q --python "$scratch/venv/bin/python" -c requirements.lock "$scratch"/dist/*.whl

mkdir "$scratch/empty"
cd "$scratch/empty"
unset PYTHONPATH
HARNESS_CACHE=$scratch/cache ../venv/bin/harness eval --set demo --predictions gold
../venv/bin/python - runs/*/summary.json <<'CHECK'
import json, sys

summary = json.load(open(sys.argv[1]))
counts = summary["resolved_instances"], summary["total_instances"]
if counts != (8, 8):
    sys.exit("the installed wheel resolved %d of %d, not 8 of 8" % counts)
CHECK
