#!/bin/sh
# Runs inside the machine, as a service: checks.py, once for each way that a caller can be placed.
set -eu
[ "$(cat /proc/sys/kernel/hostname)" = cloche-vm ] || { echo "Use make test-vm." >&2 && exit 2; }

all="root-service root-delegated container-delegated user-delegated user-login user-partial
  user-alone"
service="systemd-run --quiet --pipe"

# The arguments are a command that starts another.
check() {
    "$@" env -C /checkout MODE="$mode" CLOCHE_BINARY=/checkout/build/release/src/cloche \
        PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
        .venv/bin/python -B -m pytest -p pytest_timeout --noconftest --no-header -v \
        --color=no --tb=short --basetemp="/disk/$mode" -k "$CHECKS" tests/system/vm/checks.py
}

# start_manager UID CONTROLLERS does what logind does at a login.
start_manager() {
    mkdir -p "/etc/systemd/system/user@$1.service.d"
    printf '[Service]\nEnvironment=XDG_RUNTIME_DIR=/run/user/%s\nDelegate=\nDelegate=%s\n' "$1" "$2" \
        >"/etc/systemd/system/user@$1.service.d/checks.conf"
    systemctl start "user@$1.service"
}

run_mode() {
    case $mode in
    root-service) check $service ;;
    root-delegated) check $service -p Delegate=yes ;;
    # The top of a cgroup namespace, with no systemd in sight.
    container-delegated)
        mounts="mount -t tmpfs run /run; umount /sys/fs/cgroup; mount -t cgroup2 v2 /sys/fs/cgroup"
        check $service -p Delegate=yes unshare --cgroup --mount sh -ec "$mounts"'; exec "$@"' sh
        ;;
    user-delegated) check $service --uid=alone -p Delegate=yes ;;
    # Beside the user's manager, as after ssh.
    user-login)
        start_manager 1001 "cpu memory pids"
        check $service --uid=full --setenv=XDG_RUNTIME_DIR=/run/user/1001
        ;;
    # Beneath it, as on a desktop, with what systemd delegated before version 252.
    user-partial)
        start_manager 1002 "memory pids"
        check setpriv --reuid=partial --regid=partial --clear-groups \
            env XDG_RUNTIME_DIR=/run/user/1002 $service --user
        ;;
    user-alone) check $service --uid=alone ;;
    esac
}

# Root shares folders through id-mapped mounts, which tmpfs lacks before Linux 6.3.
mkfs.ext4 -q /dev/vda
mount /dev/vda /disk
chmod 1777 /disk
# With swap to spill into, a memory limit holds only if it caps that too.
fallocate -l 96M /disk/swap
chmod 600 /disk/swap
mkswap -q /disk/swap
swapon /disk/swap

for mode in ${MODES:-$all}; do
    echo "== $mode, on Linux $(uname -r)"
    run_mode </dev/null 2>&1 | tee /tmp/output
    grep -q '^=.* \(passed\|failed\)' /tmp/output || echo "== broken: $mode"
done
echo "== done"
stty sane </dev/console # waits until the console has sent it all
