#!/bin/sh
# Makes the toolbox's Debian system as a tar file, with no image registry and no change to this machine.
#   bootstrap.sh ARCH OUTPUT.tar      (run from a scratch folder that holds install.sh and ca.crt)
set -eu
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
if ! command -v mmdebstrap >/dev/null || ! ls /usr/share/keyrings/debian-archive-trixie-* >/dev/null 2>&1; then
    echo "Fetching mmdebstrap and Debian's keys"
    mkdir -p lists/partial
    apt="apt-get -qq -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD -o Debug::NoLocking=1 -o APT::Sandbox::User=root"
    $apt update || true # an unrelated source may be down; the download below tells
    $apt download mmdebstrap debian-archive-keyring
    for package in *.deb; do dpkg-deb -x "$package" fetched; done
    PATH=$PWD/fetched/usr/bin:$PATH
    cat fetched/usr/share/keyrings/debian-archive-keyring.* >keyring.gpg
    keyring=$PWD/keyring.gpg
fi
# Without root, mmdebstrap works as a subordinate user, who must be able to read this folder.
chmod a+rX . ./*
[ "$(id -u)" = 0 ] && mode=root || mode=unshare
# shellcheck disable=SC2016
mmdebstrap --mode=$mode --variant=apt --architectures="$1" --keyring="$keyring" \
    --dpkgopt=force-unsafe-io --aptopt="Acquire::https::CaInfo \"$PWD/ca.crt\"" \
    --customize-hook='rm "$1/etc/apt/apt.conf.d/99mmdebstrap"; mkdir "$1/tmp/src"' \
    --customize-hook='sed -i "s/\[.*\] //" "$1/etc/apt/sources.list"' \
    --customize-hook='copy-in install.sh ca.crt /tmp/src' \
    --customize-hook='chroot "$1" sh /tmp/src/install.sh system' \
    --customize-hook='rm -f "$1/etc/hostname"; : >"$1/etc/resolv.conf"' \
    trixie "$2" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
