#!/bin/sh
# Makes the toolbox's Debian system as a tar file, with no image registry and no change to this machine.
#   bootstrap.sh ARCH OUTPUT.tar [bare]      (run from a scratch folder that holds install.sh and ca.crt)
# It starts from what debian:trixie-slim holds, security updates included. With `bare` it stops there.
set -eu
arch=$1 output=$2 install='chroot "$1" sh /tmp/src/install.sh system'
[ "${3:-}" != bare ] || install=true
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
archive=http://deb.debian.org/debian
stanza='Types: deb\nURIs: %s\nSuites: %s\nComponents: main\nSigned-By: /usr/share/keyrings/debian-archive-keyring.pgp\n\n'
# shellcheck disable=SC2059
printf "$stanza" $archive "trixie trixie-updates" $archive-security trixie-security >debian.sources
if [ -n "${DEBIAN_MIRROR:-}" ]; then
    set -- "deb $DEBIAN_MIRROR trixie main" # install.sh adds the updates, if they are in reach
else
    set -- "deb $archive trixie main" "deb $archive trixie-updates main" "deb $archive-security trixie-security main"
fi
# Without root, mmdebstrap works as a subordinate user, who must be able to read this folder.
chmod a+rX . ./*
[ "$(id -u)" = 0 ] && mode=root || mode=unshare
# shellcheck disable=SC2016
mmdebstrap --mode=$mode --variant=apt --architectures="$arch" --keyring="$keyring" \
    --dpkgopt=force-unsafe-io --aptopt="Acquire::https::CaInfo \"$PWD/ca.crt\"" \
    --customize-hook='rm "$1/etc/apt/apt.conf.d/99mmdebstrap"; mkdir "$1/tmp/src"' \
    --customize-hook='rm "$1/etc/apt/sources.list"' \
    --customize-hook='copy-in debian.sources /etc/apt/sources.list.d' \
    --customize-hook='copy-in install.sh ca.crt /tmp/src' \
    --customize-hook="$install" \
    --customize-hook='rm -f "$1/etc/hostname"; : >"$1/etc/resolv.conf"' \
    trixie "$output" "$@"
