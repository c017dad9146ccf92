#!/bin/sh
# Turns Debian 13 into the toolbox, one stage at a time:
#   install.sh system | liboqs core|full [CROSS_ARCH] | lab
# Each stage is cached under a hash of its own function's text.
set -eu
here=$(dirname "$(readlink -f "$0")")
export DEBIAN_FRONTEND=noninteractive

system() {
    crate=oqs-sys-0.11.0+liboqs-0.13.0.crate
    [ ! -e /usr/src/liboqs.crate ] || return 0
    if [ -s "$here/ca.crt" ]; then
        export SSL_CERT_FILE="$here/ca.crt" PIP_CERT="$here/ca.crt" CARGO_HTTP_CAINFO="$here/ca.crt"
        set -- -o "Acquire::https::CaInfo=$here/ca.crt"
    fi
    printf '%s\n' force-unsafe-io 'path-exclude=/usr/share/man/*' 'path-exclude=/usr/share/locale/*' \
        >/etc/dpkg/dpkg.cfg.d/pqlab
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d

    # Debian's image holds security updates, and each -dev package needs its library's exact version.
    sources=/etc/apt/sources.list.d/debian.sources
    [ -z "${DEBIAN_MIRROR:-}" ] || sed -i "s|^URIs: .*/debian\$|URIs: $DEBIAN_MIRROR|" $sources
    if ! apt-get "$@" update -qq --error-on=any; then
        [ -n "${DEBIAN_MIRROR:-}" ] || exit 1
        echo "Debian's updates are out of reach: going back to the versions that the mirror has"
        rm $sources
        echo "deb $DEBIAN_MIRROR trixie main" >/etc/apt/sources.list
        printf '%s\n' 'Package: *' 'Pin: release n=trixie' 'Pin-Priority: 1001' >/etc/apt/preferences.d/pqlab
        apt-get "$@" update -qq --error-on=any
    fi
    apt-get "$@" full-upgrade -y --allow-downgrades --no-install-recommends
    # The standalone sysusers keeps systemd out.
    apt-get "$@" install -y --no-install-recommends systemd-standalone-sysusers \
        ca-certificates cargo cmake ethtool gcc iproute2 libc6-dev libnghttp2-dev libnghttp3-dev libssl-dev make \
        nghttp2-client nginx ninja-build openssh-client openssh-server openssl openvpn procps python3 python3-lxml \
        python3-pip tcpdump tshark valgrind zlib1g-dev
    # People share toolboxes, so no key may stay in one.
    rm -f /etc/ssh/ssh_host_*
    pip install --quiet --no-cache-dir --break-system-packages --root-user-action=ignore \
        liboqs-python==0.16.0.1 pyshark==0.6

    # liboqs comes from its makers' crate; cargo is needed for nothing else.
    export CARGO_HOME=/tmp/cargo
    mkdir -p $CARGO_HOME
    [ -z "${CARGO_MIRROR:-}" ] || printf '[source.crates-io]\nreplace-with = "mirror"\n[source.mirror]\nregistry = "%s"\n' \
        "$CARGO_MIRROR" >$CARGO_HOME/config.toml
    cargo info --quiet --registry crates-io oqs-sys@0.11.0 >/dev/null
    cp $CARGO_HOME/registry/cache/*/$crate /tmp/liboqs.crate
    echo "ac6d66ee528a895ce5cc08851698d109c5d7ee5d7a0b3b40d61550eda91e414f  /tmp/liboqs.crate" | sha256sum -c
    apt-get purge -y -qq --autoremove cargo
    apt-get clean
    rm -rf $CARGO_HOME /var/lib/apt/lists/*
    mkdir -p /opt/liboqs /opt/pqlab /src
    mv /tmp/liboqs.crate /usr/src/liboqs.crate
}

liboqs() {
    if [ -e "$here/liboqs.tar" ]; then
        tar -C /opt -xf "$here/liboqs.tar" --no-same-owner
        return
    fi
    options="-DOQS_ENABLE_KEM_HQC=ON -DOQS_DIST_BUILD=ON -DBUILD_SHARED_LIBS=ON"
    if [ "$1" = core ]; then
        for family in KEM_NTRUPRIME KEM_CLASSIC_MCELIECE SIG_DILITHIUM SIG_SPHINCS SIG_MAYO SIG_CROSS SIG_UOV; do
            options="$options -DOQS_ENABLE_$family=OFF"
        done
    fi
    if [ $# -gt 1 ]; then
        # Compiling for another architecture is ten times faster than compiling under its emulator.
        case $2 in arm64) cpu=aarch64 ;; *) cpu=x86_64 ;; esac
        dpkg --add-architecture "$2"
        apt-get update -qq
        apt-get install -y -qq --no-install-recommends "gcc-$(echo $cpu | tr _ -)-linux-gnu" "libc6-dev-$2-cross" "libssl-dev:$2"
        options="$options -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=$cpu -DCMAKE_C_COMPILER=$cpu-linux-gnu-gcc"
    fi
    work=$(mktemp -d)
    tar -C "$work" -xzf /usr/src/liboqs.crate --strip-components=1 --no-same-owner
    # The one function that liboqs-python 0.16 needs and liboqs 0.13 lacks.
    cat >>"$work/liboqs/src/sig/sig.c" <<'END'
OQS_API bool OQS_SIG_supports_ctx_str(const char *name) {
    OQS_SIG *sig = OQS_SIG_new(name);
    bool supported = sig != NULL && sig->sig_with_ctx_support;
    OQS_SIG_free(sig);
    return supported;
}
END
    # shellcheck disable=SC2086
    cmake -S "$work/liboqs" -B "$work/build" -G Ninja -DCMAKE_BUILD_TYPE=Release --log-level=WARNING \
        -DCMAKE_INSTALL_PREFIX=/opt/liboqs -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_SKIP_RPATH=ON $options
    cmake --build "$work/build" --target oqs speed_kem speed_sig
    cmake --install "$work/build" >/dev/null
    install -D -t /opt/liboqs/bin "$work/build/tests/speed_kem" "$work/build/tests/speed_sig"
    cp "$work/liboqs/LICENSE.txt" /opt/liboqs/
    rm -rf "$work"
}

lab() {
    make -C "$here" -j"$(nproc)" PREFIX=/opt/pqlab
}

"$@"
