# For the run.sh of each suite that has pytest passes of its own. Source it from the root of the clone.
passed=0
failed=0

# make_venv FOLDER REQUIREMENTS
make_venv() {
    test -x "$1/bin/python" || .venv/bin/uv venv --quiet --python .venv/bin/python "$1"
    .venv/bin/uv pip install --quiet --system-certs --python "$1" -r "$2"
}

# run_pass COMMAND... runs a pytest command, and counts it. A skipped test has failed.
run_pass() {
    report=$(mktemp -u build/report-XXXXXX.xml)
    status=0
    "$@" --junitxml="$report" || status=$?
    [ $status != 5 ] || status=0 # -k chose nothing in this pass
    counts=$(PYTHONPATH=scripts .venv/bin/python -B -c '
import pathlib, sys, run_tests
totals = run_tests.count(pathlib.Path(sys.argv[1]), int(sys.argv[2]))
print(totals["passed"], totals["failed"])' "$report" $status)
    rm -f "$report"
    passed=$((passed + ${counts% *}))
    failed=$((failed + ${counts#* }))
}

# Prints the sum of all passes, and fails if a test did or none ran.
finish() {
    printf '\n%d passed, %d failed\n' $passed $failed
    [ $failed = 0 ] && [ $passed != 0 ]
}
