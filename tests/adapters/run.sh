#!/bin/sh
# Tests the adapters against the real frameworks, in a venv of their own. It needs `make build` and
# .venv, root, a Docker engine and runsc. Arguments are passed on to pytest.
set -eu
cd "$(dirname "$0")/../.."
venv=build/adapters-venv

test -x $venv/bin/python || .venv/bin/uv venv --quiet --python .venv/bin/python $venv
.venv/bin/uv pip install --quiet --native-tls --python $venv -r tests/adapters/requirements.txt

$venv/bin/mypy --cache-dir build/adapters-mypy python examples
$venv/bin/python -B -m pytest -c tests/adapters/pytest.ini tests/adapters "$@"
