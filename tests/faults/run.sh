#!/bin/sh
# The fault suite: see docs/faults.md. Needs root, Docker and `make test-builds`.
# Arguments are passed on to pytest, which also takes --seed, --rounds and --every-step.
set -eu
cd "$(dirname "$0")/../.."
report=build/faults.xml

rm -f $report
status=0
.venv/bin/python -B -m pytest -q --junitxml=$report tests/faults "$@" || status=$?

count() {
    sed -n "s/.*<testsuite [^>]*\b$1=\"\([0-9]*\)\".*/\1/p" $report
}
failed=$(($(count errors) + $(count failures) + $(count skipped)))
echo "$(($(count tests) - failed)) passed, $failed failed"
test $status = 0 && test $failed = 0
