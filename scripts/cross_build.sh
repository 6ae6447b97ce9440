#!/bin/sh
# Builds for aarch64 in build/aarch64. Its libraries are unpacked there, and never installed.
set -eu
cd "$(dirname "$0")/.."
work=$PWD/build/aarch64-libraries
libraries="libuv1 libuv1-dev libjansson4 libjansson-dev libsodium23 libsodium-dev libpcre2-8-0
  libpcre2-dev libcurl4-openssl-dev libmicrohttpd-dev"

apt_for_arm() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$work/apt" \
        -o Dir::State="$work/apt" -o Dir::State::status=/dev/null \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

fetch() (
    rm -rf "$work" && mkdir -p "$work/apt/lists/partial" && cd "$work"
    apt_for_arm update
    # shellcheck disable=SC2086
    apt_for_arm download $libraries
    for package in *.deb; do dpkg-deb -x "$package" root; done
    # Those are for static linking, and of two libraries only the headers are used.
    sed -i '/^Requires.private/d' root/usr/lib/aarch64-linux-gnu/pkgconfig/*.pc
    cat >cross.ini <<END
[binaries]
c = 'aarch64-linux-gnu-gcc'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
[properties]
sys_root = '$work/root'
pkg_config_libdir = '$work/root/usr/lib/aarch64-linux-gnu/pkgconfig'
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
)

[ -f "$work/cross.ini" ] || fetch
[ -f build/aarch64/build.ninja ] || meson setup build/aarch64 --cross-file "$work/cross.ini" -Dwerror=true
ninja -C build/aarch64
readelf --file-header build/aarch64/src/cloche | grep AArch64
