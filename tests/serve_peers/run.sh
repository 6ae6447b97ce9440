#!/bin/sh
# Tests `cloche serve` against its real peers, and under load. Needs `make build .venv/ready`,
# chromium and systemd-analyze. Arguments are passed on to pytest.
set -eu
cd "$(dirname "$0")/../.."
here=tests/serve_peers
venv=build/serve-peers
report=build/serve-peers.xml

test -x $venv/bin/python || .venv/bin/uv venv --quiet --python .venv/bin/python $venv
.venv/bin/uv pip sync --quiet --python $venv/bin/python $here/requirements.txt

# The package is only unpacked, since installing it would start a Prometheus server.
PATH=$PATH:$PWD/build/prometheus/usr/bin
if ! command -v promtool >/dev/null; then
    mkdir -p build/prometheus
    (cd build/prometheus && apt-get -qq download prometheus && dpkg-deb -x ./*.deb . && rm ./*.deb)
fi

rm -f $report
status=0
$venv/bin/python -B -m pytest -q --junitxml=$report $here "$@" || status=$?

count() {
    sed -n "s/.*<testsuite [^>]*\b$1=\"\([0-9]*\)\".*/\1/p" $report
}
failed=$(($(count errors) + $(count failures) + $(count skipped)))
echo "$(($(count tests) - failed)) passed, $failed failed"
test $status = 0 && test $failed = 0
