#!/bin/bash
# Builds the fuzzers and runs each from its seeds: run.sh [long] [TARGET...].
# See docs/evidence/fuzzing.md.
set -euo pipefail
cd "$(dirname "$0")/.."
export LC_ALL=C UBSAN_OPTIONS=print_stacktrace=1 TIMEFORMAT='%U %S'

# The short run would spend more on optimising than it could gain.
build=build/fuzz-short mode=short optimization=0
[ "${1:-}" != long ] || { build=build/fuzz mode=long optimization=1 && shift; }
[ $# -gt 0 ] || set -- $(basename -s .c fuzz/targets/*.c)

test -f $build/build.ninja || CC="$(command -v ccache) clang" meson setup $build -Dfuzz=true \
    -Dwerror=true -Doptimization=$optimization -Db_sanitize=address,undefined -Db_lundef=false
ninja -C $build "${@/#/fuzz/}"

# Addresses steer a fuzzer too, and an older ASan cannot start where they are very random.
steady=(setarch -R)
"${steady[@]}" true 2>/dev/null || steady=()

unpack_seeds() {
    local line number=0
    while IFS= read -r line; do
        number=$((number + 1))
        [[ $line == '# '* ]] || printf %b "$line" >"$2/line-$number"
    done <"$1"
}

# Prints the percentage of the lines of those files in src/ that were run.
coverage() {
    local work=$1 && shift
    llvm-profdata merge --sparse "$work/counts" -o "$work/profile"
    llvm-cov export --format=lcov --summary-only --instr-profile="$work/profile" "$work/fuzzer" |
        awk -F: -v files=" $* " -v missing=$# '
            $1 == "SF" { sub(".*/src/", ""); counts = index(files, " " $0 " ") }
            counts && $1 == "LF" { all += $2; missing-- }
            counts && $1 == "LH" { hit += $2 }
            END { print missing ? 0 : int(100 * hit / all) }'
}

run_target() {
    local name=$1 work=$build/$mode/$1 runs least files limits covered
    read -r _ runs least files < <(grep "^$name " fuzz/plan.txt) ||
        { echo "$name is not in fuzz/plan.txt" && return 1; }
    rm -rf "$work/seeds" "$work/counts"
    if [ $mode = long ]; then
        limits=(-runs=$((runs * ${FUZZ_TIMES:-40})) -len_control=20)
    else
        limits=(-seed=1 -runs="$runs")
        rm -rf "$work"
    fi
    mkdir -p "$work/corpus" "$work/seeds"
    ln -f "$build/fuzz/$name" "$work/fuzzer" || return 1 # which a later build leaves alone
    unpack_seeds "fuzz/seeds/$name" "$work/seeds" || return 1
    if ! { time LLVM_PROFILE_FILE=$work/counts "${steady[@]}" "$work/fuzzer" "${limits[@]}" \
        -max_len=4096 -timeout=120 -reload=0 -print_funcs=0 -print_final_stats=1 \
        -artifact_prefix="$work/" "$work/corpus" "$work/seeds" >"$work/log" 2>&1; } 2>"$work/time"; then
        echo "$name failed; all that it said is in $work/log"
        grep -vE '^(#[0-9]|INFO|stat::|0x|Base64)' "$work/log" | head -n 60
        return 1
    fi
    covered=$(coverage "$work" $files)
    printf '%-13s %9d executions %5.1f CPU-s %4d%% of the lines of %s\n' "$name" \
        "$(awk '/number_of_executed_units/ { print $2 }' "$work/log")" \
        "$(awk '{ print $1 + $2 }' "$work/time")" "$covered" "$files"
    [ "$covered" -ge "$least" ] || { echo "$name should reach $least%" && return 1; }
}

failed=0
for name; do
    run_target "$name" || failed=$((failed + 1))
done
echo "$(($# - failed)) passed, $failed failed"
[ $failed = 0 ]
