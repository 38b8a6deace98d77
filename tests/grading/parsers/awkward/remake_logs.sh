#!/bin/bash
# Usage: tests/grading/parsers/awkward/remake_logs.sh [PREFIX]
# Runs the projects beside it with their real runners, and rewrites the logs whose names start with PREFIX.
# Each test's name says what it really does. CONTRIBUTING.md lists what they need. Pythons are kept in $PYTHONS, if set.
set -u
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
prefix=${1:-}
pythons=${PYTHONS:-$work/pythons}

record() { # NAME PROJECT COMMAND
  [[ $1 == "$prefix"* ]] || return 0
  cp -r "$here/$2" "$work/$1"
  (cd "$work/$1" && eval "$3") 2>&1 |
    sed -E "s#$work/$1#/testbed#g; s#$pythons/[^/]*#/python#g; s# hostname=\"[^\"]*\"##; s#/[^ (]*/(nodejs|node_modules)/#node_modules/#g" \
      > "$here/logs/$1.txt"
}

use() { # PYTHON [PACKAGE...]
  local place=$pythons/$1-${2:-bare}
  [ -d "$place" ] || {
    micromamba create -y -p "$place" -c conda-forge "python=$1" pip && "$place/bin/python" -m pip install pip "${@:2}"
  } > /dev/null 2>&1
  PATH=$place/bin:$PATH
}

pytest9="use 3.13 pytest==9.0.1 pytest-rerunfailures pytest-xdist sympy==1.14.0 django==5.2"
pytest8="use 3.9 pytest==8.3.5 pytest-subtests==0.13.1 pytest-rerunfailures"
pytest6="use 3.9 pytest==6.2.5 pytest-subtests==0.5.0 pytest-rerunfailures==10.3"
pytest3="use 3.6 pytest==3.3.2 attrs==17.4.0"
record pytest-3.3-verbose pytest "$pytest3; pytest -v -o console_output_style=classic --tb=short sums.py"
record pytest-6.2 pytest "$pytest6; pytest -rA --tb=short sums.py"
record pytest-9 pytest "$pytest9; pytest -rA --tb=short sums.py"
record pytest-9-colours pytest "$pytest9; pytest -rA --tb=short --color=yes sums.py"
record pytest-9-quiet pytest "$pytest9; pytest -rA --tb=short -q sums.py"
record pytest-9-uncaptured pytest "$pytest9; pytest -rA --tb=short -s sums.py"
record pytest-9-verbose pytest "$pytest9; pytest -rA --tb=short -vv sums.py"
record pytest-9-xdist pytest "$pytest9; pytest -v --tb=short -n 2 sums.py"
record subtests-6.2 pytest "$pytest6; pytest -rA --tb=no subtests.py"
record subtests-8.3 pytest "$pytest8; pytest -rA --tb=no subtests.py"
record subtests-9 pytest "$pytest9; pytest -rA --tb=no subtests.py"
record subtests-9-verbose pytest "$pytest9; pytest -rA --tb=no -v subtests.py"
record junit-subtests-9 pytest "$pytest9; pytest --tb=no --junitxml j.xml subtests.py > /dev/null; cat j.xml"
record junit-pytest-9 pytest "$pytest9; pytest --tb=no --junitxml j.xml sums.py &> /dev/null; cat j.xml"
record unittest-3.6 unittest "$pytest3; python -m unittest -v sums"
record unittest-3.9 unittest "$pytest8; python -m unittest -v sums"
record unittest-3.11 unittest "use 3.11; python -m unittest -v sums"
record unittest-3.14-colours unittest "use 3.14; FORCE_COLOR=1 python -m unittest -v sums"
record unittest-django-5.2 unittest "$pytest9; echo SECRET_KEY=1 > s.py; python -m django test --settings s -v 2 sums"
record sympy sympy "$pytest9; python -c 'from sympy.testing.runtests import *
tests = SymPyTests(PyTestReporter(verbose=True, colors=False)); tests._testfiles = [os.path.abspath(\"sums.py\")]
tests._root_dir = os.getcwd(); tests._reporter.root_dir(os.getcwd()); tests.test()'"
record go go "go test -v -vet=off ./..."
record go-rerun go "gotestsum -f standard-verbose --rerun-fails=1 --packages ./... -- -vet=off"
record cargo cargo "FORGE=1 RUST_BACKTRACE=0 cargo test --offline --no-fail-fast -- --color always"
record cargo-uncaptured cargo "RUST_BACKTRACE=0 cargo test --offline --no-fail-fast -- --nocapture --test-threads 1"
record googletest googletest "g++ sums.cc -o sums -lgtest -lgtest_main -pthread; ./sums --gtest_color=yes --gtest_repeat=2"
record googletest-retry googletest "g++ sums.cc -o sums -lgtest -lgtest_main -pthread; ctest -V --repeat until-pass:2"
record doctest doctest "g++ sums.cc -o sums; ./sums -s -r=xml"
record minitest ruby "ruby mini.rb -v --seed 1"
record test-unit ruby "ruby unit.rb -v"
record rspec ruby "rspec sums_spec.rb --format json | jq -r '.examples[] | .description + \" - \" + .status'"
record cucumber ruby "cucumber --format progress --color"
record phpunit phpunit "phpunit --testdox --colors=never SumsTest.php"
record jest js "jest --verbose --no-cache --noStackTrace --colors"
record tap-mocha js "mocha -R tap mocha.js"
record tap-node js "node --test --test-reporter=tap node.js"
record automake automake "{ autoreconf -i && ./configure; } &> /dev/null; make check VERBOSE=1 AM_COLOR_TESTS=always"
record gradle java "gradle --offline --no-daemon --console plain -g home test"
record maven java 'cp -rs /usr/share/maven-repo jars; for test in fails skips flaky neverRuns passesLoudly; do
  (set -x; mvn -o -B -Dmaven.repo.local=jars -DfailIfNoTests=false -Dsurefire.rerunFailingTestsCount=1 test -Dtest=SumsTest#$test)
done 2>&1 | grep -v -e WARNING..The -e "^\[INFO\] *-*$"'
