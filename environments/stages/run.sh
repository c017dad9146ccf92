#!/bin/sh
# Builds the stage $1 in an endpoint, with no privileges: unpacks its packages into $OUT, runs its build.sh in its
# folder, and packs $OUT. pqlab/hosts/stages.py sets SRC, STAGES, NEEDS, PACKAGES and the mirrors.
set -eu
exec 2>&1
export OUT="$STAGES/$1" SSL_CERT_FILE="$SRC/ca.crt" CARGO_HTTP_CAINFO="$SRC/ca.crt" CARGO_HOME=/tmp/cargo
unset OPENSSL_CONF
mkdir -p "$OUT" $CARGO_HOME
[ -z "${CARGO_MIRROR:-}" ] || printf '[source.crates-io]\nreplace-with = "mirror"\n[source.mirror]\nregistry = "%s"\n' \
    "$CARGO_MIRROR" >$CARGO_HOME/config.toml

if [ -n "$PACKAGES" ]; then
    mkdir -p /tmp/apt/lists/partial /tmp/apt/archives/partial
    # The toolbox's own sources, so that versions agree with what it holds, and backports from the same place.
    cp -r /etc/apt/sources.list.d /tmp/apt/sources
    # shellcheck disable=SC2016
    archive=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: trixie' | head -n 1)
    case $PACKAGES in */trixie-backports*) echo "deb $archive trixie-backports main" >/tmp/apt/sources/backports.list ;; esac
    apt="apt-get -q -o Dir::Etc::SourceParts=/tmp/apt/sources -o Dir::State::Lists=/tmp/apt/lists -o Dir::Cache=/tmp/apt
        -o Debug::NoLocking=1 -o APT::Sandbox::User=root -o Acquire::https::CaInfo=$SSL_CERT_FILE -o Acquire::Languages=none"
    $apt update --error-on=any
    # shellcheck disable=SC2086
    $apt install -y --download-only --reinstall --no-install-recommends $PACKAGES
    printf '%s\0' /tmp/apt/archives/*.deb | xargs -0 -P "$(nproc)" -I{} dpkg-deb -x {} "$OUT"
    rm -rf "$OUT/usr/share/doc" "$OUT/usr/share/man" "$OUT/usr/share/locale"
fi

for stage in $NEEDS "$1"; do
    PATH="$STAGES/$stage/bin:$STAGES/$stage/usr/bin:$PATH"
    LD_LIBRARY_PATH="$STAGES/$stage/usr/lib/$(gcc -print-multiarch):$LD_LIBRARY_PATH"
done
cd "$SRC/stages/$1"
[ ! -e build.sh ] || sh -eu build.sh

# A stage's folder may hold those of the stages that it needs.
for stage in $NEEDS; do rm -rf "${STAGES:?}/$stage"; done
tar -C "$OUT" -cf "$STAGES/result.tar" --format=posix .
