#!/bin/sh
# Tests MCP against the official Python SDK, 1.x and 2.x, and runs the MCP tests that are too slow
# for `make test`. Needs `make build .venv/ready`. Arguments are passed on to pytest.
set -eu
cd "$(dirname "$0")/../.."
here=tests/mcp_peers

# check PYTHON ARGUMENT... fails if a test does, or is skipped.
check() {
    python=$1
    shift
    "$python" -B -m pytest -q --junitxml=build/mcp-peers.xml "$@"
    if grep -q '<skipped' build/mcp-peers.xml; then
        echo "$0: a test was skipped" >&2
        exit 1
    fi
}

for major in 1 2; do
    echo "== With the SDK $major.x"
    venv=build/mcp-sdk-$major
    test -x $venv/bin/python || .venv/bin/uv venv --quiet --python .venv/bin/python $venv
    .venv/bin/uv pip sync --quiet --python $venv/bin/python $here/requirements-$major.txt
    check $venv/bin/python $here/test_sdk_client.py $here/test_sdk_server.py "$@"
done

echo "== The slow tests"
check .venv/bin/python $here/test_slow_servers.py $here/test_slow_installs.py "$@"
