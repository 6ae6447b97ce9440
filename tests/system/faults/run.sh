#!/bin/sh
# The fault suite: see docs/evidence/faults.md. Needs root, Docker and `make test-release`.
# Arguments are passed on to pytest, which also takes --seed, --rounds and --every-step.
set -eu
cd "$(dirname "$0")/../../.."
. tests/support/suite.sh

run_pass .venv/bin/python -m pytest -q tests/system/faults "$@"
finish
