#!/usr/bin/env bash
# Unpacks LLVM's .td files and the tests of llvm-mca and llvm-exegesis from Debian's source
# package (200 MB to fetch), unless that is done already, and prints their directory.
# It asks the archives that apt is set up for, needs no root, and leaves apt's own files alone.
#
#     scripts/fetch_llvm_source.sh [DIRECTORY]
set -euo pipefail
shopt -s nullglob

package=llvm-toolchain-22
destination=$(realpath -m "${1:-$(dirname "$0")/../.cache/llvm-22-source}")

# The machine's sources of binaries, in either of apt's styles, as sources of source packages.
write_sources() {
    local list parts file
    eval "$(apt-config shell list Dir::Etc::SourceList/f parts Dir::Etc::SourceParts/d)"
    for file in "$list" "$parts"/*.list; do
        [[ ! -r $file ]] || sed -nE 's/^\s*deb(-src)?(\s.*)/deb-src\2\n/p' "$file"
    done | sort -u >"$1/one-line.list"
    for file in "$parts"/*.sources; do
        [[ ! -r $file ]] || sed -E 's/^Types:.*/Types: deb-src/I' "$file" >"$1/${file##*/}"
    done
}

fetch() {
    rm -rf "$work"
    mkdir -p "$work"/{sources,lists/partial,cache,tree}
    write_sources "$work/sources"
    # Other packages hook into `apt-get update` to rewrite their files under /var.
    cat >"$work/apt.conf" <<END
#clear APT::Update;
APT::Sandbox::User "$(id -un 2>/dev/null)";
Dir::Etc::SourceList "/dev/null";
Dir::Etc::SourceParts "$work/sources";
Dir::State::Lists "$work/lists";
Dir::Cache "$work/cache";
END
    cd "$work"
    # An archive that is down, or has no source packages, matters only if no other has ours.
    apt-get -qq -c apt.conf update >apt.log 2>&1 || true
    if ! apt-get -qq -c apt.conf source --download-only --tar-only "$package" >>apt.log 2>&1; then
        cat apt.log >&2
        echo "$0: cannot fetch $package; apt needs a source that has LLVM 22" >&2
        exit 1
    fi
    tar -xf "$package"_*.orig.tar.* -C tree --no-same-owner --strip-components=1 --wildcards \
        '*/llvm/LICENSE.TXT' '*/llvm/include/*.td' '*/llvm/lib/Target/*.td' \
        '*/llvm/test/tools/llvm-mca/*' '*/llvm/test/tools/llvm-exegesis/*' \
        '*/llvm/utils/update_mca_test_checks.py' '*/llvm/utils/UpdateTestChecks/*'
    # One rename, so that the directory is whole whenever it exists.
    mv -T tree "$destination"
}

if [[ ! -d $destination/llvm ]]; then
    if [[ -d $destination && $(ls -A "$destination") ]]; then
        echo "$0: $destination holds other files; name a new directory" >&2
        exit 1
    fi
    mkdir -p "$(dirname "$destination")"
    exec {lock}>"$destination.lock"
    flock "$lock"
    work=$destination.partial
    trap 'rm -rf "$work"' EXIT
    [[ -d $destination/llvm ]] || fetch
fi
echo "$destination"
