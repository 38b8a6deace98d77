#!/bin/bash
# Usage: tests/grading/parsers/remake_logs.sh [PARSER...]
# Runs the projects in runners/ with their real runners, and rewrites logs/. CONTRIBUTING.md lists what they need.
# Each has a test that passes, one that is skipped, and one that passes, fails or kills the runner, as MODE says.
set -u
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$here"/runners/* "$work"
cd "$work" || exit
[ $# -gt 0 ] || set -- *

anonymous() {
  sed -E "s#$work#/testbed#g; s# hostname=\"[^\"]*\"##; s#/[^ (]*/(nodejs|node_modules)/#node_modules/#g"
}

for parser in "$@"; do
  mkdir -p "$here/logs/$parser"
  for mode in pass fail crash; do
    rm -f "$parser/junit.xml"
    (cd "$parser" && MODE=$mode bash run.sh 2>&1) | anonymous > "$here/logs/$parser/$mode.txt"
    if [ $mode = fail ] && [ -s "$parser/junit.xml" ]; then
      anonymous < "$parser/junit.xml" > "$here/logs/$parser/junit.xml"
    fi
  done
done
