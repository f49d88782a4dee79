# shellcheck shell=bash
# Set-up that the tests and the benchmarks share.

target=${CARGO_TARGET_DIR:-$PWD/target}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those Debian packages of the given lists that are missing.
install_packages() {
    local name missing=()
    while read -r name _; do
        case $name in '' | '#'*) continue ;; esac
        if [ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null)" != installed ]; then
            missing+=("$name")
        fi
    done < <(cat "$@")
    if [ ${#missing[@]} -gt 0 ]; then
        echo "installing ${missing[*]}" >&2
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
    fi
}

# make_root NAME SUITE [OPTION...]: a minimal Debian in the target folder.
make_root() {
    local root=$target/tmp/$1
    if [ ! -d "$root" ]; then
        echo "making $root" >&2
        mkdir -p "$target/tmp"
        as_root rm -rf "$root.new"
        as_root debootstrap --variant=minbase "${@:3}" "$2" "$root.new" >/dev/null
        as_root rm -rf "$root.new"/var/cache/apt/archives/*.deb "$root.new"/dev/*
        as_root chown -R "$(id -u):$(id -g)" "$root.new"
        mv "$root.new" "$root"
    fi
}

# A second machine for the tests: a runner, and the base of images.
make_debian_root() {
    make_root debian-root bookworm
}
