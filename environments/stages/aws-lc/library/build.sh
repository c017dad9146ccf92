# AWS-LC comes from its makers' crate.
cargo info --quiet --registry crates-io aws-lc-sys@0.48.0 >/dev/null
cp "$CARGO_HOME"/registry/cache/*/aws-lc-sys-0.48.0.crate /tmp/aws-lc.crate
echo "82ec955e13eec806cd038e664fd67b891ed5df90d973b525ce6b61464f0e2563  /tmp/aws-lc.crate" | sha256sum -c
mkdir /tmp/crate
tar -C /tmp/crate -xzf /tmp/aws-lc.crate --strip-components=1 --no-same-owner
sh -eu compile.sh /tmp/crate/aws-lc "$OUT"
