#!/bin/sh
# Tests `cloche serve` against its real peers, and under load. Needs `make build .venv/ready`,
# chromium and systemd-analyze. Arguments are passed on to pytest.
set -eu
cd "$(dirname "$0")/../../.."
. tests/support/suite.sh
venv=build/serve-peers

make_venv $venv tests/fronts/serve_peers/requirements.txt

# The package is only unpacked, since installing it would start a Prometheus server.
PATH=$PATH:$PWD/build/prometheus/usr/bin
if ! command -v promtool >/dev/null; then
    mkdir -p build/prometheus
    (cd build/prometheus && apt-get -qq download prometheus && dpkg-deb -x ./*.deb . && rm ./*.deb)
fi

run_pass $venv/bin/python -m pytest -q tests/fronts/serve_peers "$@"
finish
