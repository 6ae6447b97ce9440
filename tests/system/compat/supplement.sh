#!/bin/sh
# Debian 12's package of CPython's tests leaves out those of sqlite3. This takes them from the
# source package of the same interpreter, and changes none of apt's own settings or lists.
# Usage: supplement.sh SOURCE-PACKAGE FOLDER
set -eu

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/none" "$work/found"
# shellcheck disable=SC2016
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' |
    sort -u >"$work/sources.list"
apt() {
    apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/none" \
        -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)" "$@"
}

echo "Fetching the source package $1, for the tests of sqlite3"
apt update
(cd "$work" && apt source --download-only --tar-only --only-source "$1")
tar -xf "$work"/*.orig.tar.?z -C "$work/found" --strip-components=3 --wildcards '*/Lib/test/test_sqlite3'
mv -T "$work/found" "$2"
