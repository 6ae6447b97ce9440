#!/bin/sh
# Runs a command with no privilege, and with no network but a loopback of its own.
# Usage, from the top of the checkout: unprivileged.sh FOLDER COMMAND...
# The command starts in FOLDER/work. The checkout may be in a closed folder, so it is shown at
# FOLDER/checkout. Whatever the command leaves running ends with it.
set -eu

if [ $$ != 1 ]; then
    [ "$(id -u)" = 0 ] || user="--map-current-user --keep-caps"
    # shellcheck disable=SC2086
    exec setpriv --pdeathsig KILL \
        unshare ${user-} --net --mount --ipc --uts --pid --kill-child --mount-proc "$0" "$@"
fi

folder=$1
shift
PATH="$PATH:/usr/sbin:/sbin" ip link set lo up
hostname localhost # The machine's own name could stand for an address of its network.
mount -t tmpfs none /dev/shm
mkdir "$folder/checkout" "$folder/work" "$folder/home" "$folder/tmp"
mount --rbind . "$folder/checkout"

# Two ways out that a network namespace leaves open: a resolver's local socket, and vsock.
printf 'passwd: files\ngroup: files\nhosts: files\n' >"$folder/nsswitch.conf"
mount --bind "$folder/nsswitch.conf" /etc/nsswitch.conf
[ ! -d /run/nscd ] || mount -t tmpfs none /run/nscd
[ ! -e /dev/vsock ] || mount --bind /dev/null /dev/vsock

if [ "$(id -u)" = 0 ]; then
    (cd "$folder" && chown 65534:65534 . work home tmp results)
    nobody="--reuid=65534 --regid=65534 --clear-groups"
fi
cd "$folder/work"
# Not by exec: this shell stays as PID 1, and reaps.
# shellcheck disable=SC2086
setpriv ${nobody-} --inh-caps=-all --ambient-caps=-all env --default-signal "$@"
