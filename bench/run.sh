#!/bin/sh
# Makes the benchmark's venvs and runs it. It needs `make build` and .venv, root, a Docker engine and
# bubblewrap. Arguments are passed on to measure.py; try --help.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-/usr/bin/python3}
venvs=build/bench

# Not `uv venv`, whose start-up hook would slow every interpreter that is timed.
venv() {
    folder=$venvs/$1
    shift
    [ "$(cat "$folder/ready" 2>/dev/null)" != "$python $*" ] || return 0
    echo "Making $folder"
    "$python" -m venv --clear --without-pip "$folder" || return 1
    if [ $# != 0 ]; then
        .venv/bin/uv pip install --quiet --system-certs --compile-bytecode --python "$folder" "$@" \
            2>"$folder/install.log" || { cat "$folder/install.log" >&2 && return 1; }
    fi
    echo "$python $*" >"$folder/ready"
}

venv plain
venv pandas pandas==3.1.2
venv report 'matplotlib>=3.8,<4'
# The page says why one of these did not install.
venv autogen 'autogen-ext[docker]==0.7.5' || true
venv monty pydantic-monty==1.7.0 || true
venv promptise 'promptise[sandbox]==1.10.1' || true
venv sandlock sandlock==0.9.0 pandas==3.1.2 || true

BENCH_IMAGE=$(cd tests && "$python" -Bc 'from support import images; print(images.base_image())' | tail -n 1)
export BENCH_IMAGE
exec $venvs/report/bin/python -B bench/measure.py "$@"
