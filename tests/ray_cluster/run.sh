#!/bin/sh
# Tests cloche.ray on a real cluster, in a venv of its own. It needs `make build`, .venv and root.
# Arguments are passed on to pytest.
set -eu
cd "$(dirname "$0")/../.."
venv=build/ray-venv
report=build/ray-cluster.xml

test -x $venv/bin/python || .venv/bin/uv venv --quiet --python .venv/bin/python $venv
.venv/bin/uv pip install --quiet --native-tls --python $venv -r tests/ray_cluster/requirements.txt
$venv/bin/mypy --cache-dir build/ray-mypy python/cloche/ray.py examples/cluster.py

# Ray asks the network about itself, so it gets one with only a loopback. The namespace of processes
# ends whatever a killed node leaves behind.
rm -f $report
status=0
unshare --net --pid --mount-proc --kill-child sh -c 'ip link set lo up && "$@"; exit' sh \
    $venv/bin/python -B -m pytest -c tests/ray_cluster/pytest.ini --junitxml=$report \
    tests/ray_cluster "$@" || status=$?

PYTHONPATH=scripts $venv/bin/python -B - $report $status <<'END'
import pathlib, sys, run_tests
totals = run_tests.count(pathlib.Path(sys.argv[1]), int(sys.argv[2]))
print(f"{totals['passed']} passed, {totals['failed']} failed")
sys.exit(bool(totals["failed"]))
END
