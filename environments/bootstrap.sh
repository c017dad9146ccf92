#!/bin/sh
# Makes the toolbox's Debian system as a tar file, with no image registry and no change to this machine.
#   bootstrap.sh ARCH OUTPUT.tar [bare]      (run from a scratch copy of this folder, with ca.crt added)
# It starts from what debian:trixie-slim holds, security updates included. With `bare` it stops there.
# keys/ has trixie's public keys, from debian-archive-keyring 2025.1: older systems lack them.
# shellcheck disable=SC2016
set -eu
arch=$1 output=$2 install='chroot "$1" sh /tmp/src/install.sh system'
apt_there='chroot "$1" apt-get -qq -o Acquire::https::CaInfo=/tmp/src/ca.crt'
[ "${3:-}" != bare ] || install="$apt_there update --error-on=any && $apt_there full-upgrade"
if ! command -v mmdebstrap >/dev/null; then
    echo "Fetching mmdebstrap"
    mkdir -p lists/partial
    apt="apt-get -qq -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD -o Debug::NoLocking=1 -o APT::Sandbox::User=root"
    $apt update || true # an unrelated source may be down; the download below tells
    $apt download mmdebstrap
    dpkg-deb -x mmdebstrap_*.deb fetched
    PATH=$PWD/fetched/usr/bin:$PATH
fi
# The image's sources, with the archive that mmdebstrap took: the mirror, or its own default.
cat >sources.sh <<'END'
archive=$(grep -m 1 -oE '[a-z+]+:/[^ ]*[^/ ]' "$1/etc/apt/sources.list")
rm "$1/etc/apt/sources.list"
printf 'Types: deb\nURIs: %s\nSuites: %s\nComponents: main\nSigned-By: /usr/share/keyrings/debian-archive-keyring.pgp\n\n' \
    "$archive" "trixie trixie-updates" "$archive-security" trixie-security >"$1/etc/apt/sources.list.d/debian.sources"
END
# Without root, mmdebstrap works as a subordinate user, who must be able to read this folder.
chmod a+rX . ./* keys/*
[ "$(id -u)" = 0 ] && mode=root || mode=unshare
mmdebstrap --mode="$mode" --variant=apt --architectures="$arch" --keyring="$PWD/keys" --skip=check/qemu \
    --dpkgopt=force-unsafe-io --aptopt="Acquire::https::CaInfo \"$PWD/ca.crt\"" \
    --customize-hook='rm "$1/etc/apt/apt.conf.d/99mmdebstrap"; mkdir "$1/tmp/src"' \
    --customize-hook='sh -e sources.sh "$1"' \
    --customize-hook='copy-in install.sh ca.crt /tmp/src' \
    --customize-hook="$install" \
    --customize-hook='rm -f "$1/etc/hostname"; : >"$1/etc/resolv.conf"' \
    trixie "$output" ${DEBIAN_MIRROR:+"deb $DEBIAN_MIRROR trixie main"}
