#!/bin/sh
# Boots Debian's kernel under qemu, and runs checks.py there in each of the modes in modes.sh.
# Usage: [MODES="user-alone ..."] [CHECKS=pytest-keyword] run.sh
set -eu
cd "$(dirname "$0")/../../.."
vm=build/vm
modules="virtio* 9p* netfs fscache ext4 jbd2 mbcache crc16 crc32c_generic"

# Unpacked, never installed: this machine keeps its own kernel.
fetch() (
    kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2; exit }')
    [ -n "$kernel" ] || { echo "apt knows no linux-image-amd64; this needs Debian." >&2 && exit 1; }
    echo "Unpacking $kernel and busybox-static in $vm"
    rm -rf $vm && mkdir -p $vm/initramfs/bin && cd $vm
    apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$kernel" busybox-static
    for package in *.deb; do dpkg-deb -x "$package" unpacked; done
    find unpacked -name busybox -type f -path '*/bin/*' -exec cp {} initramfs/bin \;
    folder=initramfs/lib/modules/${kernel#linux-image-}
    mkdir -p "$folder"
    set -f
    for name in $modules; do find unpacked -name "$name.ko*" -exec cp {} "$folder" \;; done
    set +f
    cp unpacked/boot/vmlinuz-* kernel
    rm -rf unpacked ./*.deb
)

boot() {
    share=security_model=none,readonly=on,multidevs=remap
    timeout --foreground 1500 nice qemu-system-x86_64 -accel tcg -smp 1 -m 768 \
        -nodefaults -nic none -display none -serial stdio -no-reboot \
        -kernel $vm/kernel -initrd $vm/initramfs.cpio \
        -append "console=ttyS0 loglevel=1 panic=-1 MODES=\"${MODES-}\" CHECKS=\"${CHECKS-}\"" \
        -virtfs local,path=/usr,mount_tag=usr,$share \
        -virtfs local,path=.,mount_tag=checkout,$share \
        -drive file=$vm/disk,format=raw,if=virtio,cache=unsafe </dev/null
}

[ -f $vm/kernel ] || fetch
cp tests/system/vm/init $vm/initramfs
(cd $vm/initramfs && find . | bin/busybox cpio -o -H newc -R 0:0 2>/dev/null) >$vm/initramfs.cpio
rm -f $vm/disk
truncate -s 128M $vm/disk
boot | tee $vm/console.log

# A mode that broke outside any check, or a machine that stopped early, counts as one failure.
awk '/^tests\/system\/vm\/.* PASSED/ { passed++ }
     /^tests\/system\/vm\/.* (FAILED|ERROR|SKIPPED)/ || /^== broken/ { failed++ }
     /^== done/ { done = 1 }
     END { failed += !done; printf "\n%d passed, %d failed\n", passed, failed; exit failed > 0 }
' $vm/console.log
