#!/bin/sh
# Prints the line coverage of the C tests and the main suite, and leaves each file's in build/coverage.
# Needs `make test-release`. Arguments are passed on to pytest.
set -eu
cd "$(dirname "$0")/.."
build=build/coverage
mkdir -p $build
.venv/bin/pip install --quiet 'gcovr>=8,<9' 'pytest-cov>=6,<8'

# With no builtins, an exec writes no counts: most are made inside a sandbox.
if [ ! -f $build/build.ninja ]; then
    cc -c -fPIC -DCOUNTS="\"$PWD/$build\"" scripts/coverage_exit.c -o $build/exit.o
    meson setup $build -Dtests=true -Doptimization=0 -Db_coverage=true \
        -Dc_args='-fno-builtin -fprofile-update=atomic' \
        -Dc_link_args="$PWD/$build/exit.o -Wl,--wrap=__gcov_exit"
fi
ninja -C $build
find $build -name '*.gcda' -delete

status=0
meson test -C $build --no-rebuild || status=1
CLOCHE_BINARY=$build/src/cloche COVERAGE_FILE=$PWD/$build/python.data .venv/bin/python -m pytest -q \
    --numprocesses=4 --dist=worksteal --cov=python/cloche --cov-report= "$@" || status=1

.venv/bin/gcovr --filter src/ --exclude 'src/(guest|library)/' --merge-mode-functions=merge-use-line-min \
    --gcov-ignore-parse-errors=suspicious_hits.warn_once_per_file --txt $build/c.txt $build/src $build/tests/unit
.venv/bin/coverage report --data-file=$build/python.data >$build/python.txt
awk '/^TOTAL/ { printf "C:      %.1f%%, %d of %d lines\n", 100 * $3 / $2, $3, $2 }' $build/c.txt
awk '/^TOTAL/ { printf "Python: %.1f%%, %d of %d lines\n", 100 - 100 * $3 / $2, $2 - $3, $2 }' $build/python.txt
exit $status
