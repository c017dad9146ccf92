# Builds a Rust program in two stages, so that a change to its source compiles no crate again.
#   sh $SRC/stages/crates.sh dependencies FOLDER [STAGE]   compiles what FOLDER's Cargo.lock names
#   sh $SRC/stages/crates.sh program FOLDER STAGE          passes it through clippy, and installs it in $OUT/bin
# STAGE holds crates that are compiled already. Cargo reuses those whose version, features and profile agree.
set -eu
export CARGO_TARGET_DIR=/tmp/target CARGO_INCREMENTAL=0
cd "$2"
if [ $# -gt 2 ]; then
    mv "$STAGES/$3/registry" "$CARGO_HOME/registry"
    mv "$STAGES/$3/target" $CARGO_TARGET_DIR
fi

case $1 in
dependencies)
    for manifest in "$SRC"/stages/*/Cargo.toml; do
        folder=$(dirname "$manifest")
        mkdir -p "$folder/src"
        echo 'fn main() {}' >"$folder/src/main.rs"
        : >"$folder/src/lib.rs"
    done
    cargo build --release --locked
    # Our own packages, all named pqlab-*, were stand-ins.
    find $CARGO_TARGET_DIR \( -name '*.o' -o -name '*pqlab[-_]*' \) -prune -exec rm -rf {} +
    mv "$CARGO_HOME/registry" $CARGO_TARGET_DIR "$OUT"
    ;;
program)
    PQLAB_RUSTC=$(rustc --version | cut -d ' ' -f 1,2)
    export PQLAB_RUSTC
    # As a wrapper, clippy reads the compiled crates; `cargo clippy` would check each of them again.
    printf '#!/bin/sh\nexec clippy-driver "$@" -D warnings -C opt-level=0\n' >/tmp/lint
    chmod +x /tmp/lint
    RUSTC_WORKSPACE_WRAPPER=/tmp/lint cargo build --release --locked
    cargo build --release --locked
    mkdir -p "$OUT/bin"
    find $CARGO_TARGET_DIR/release -maxdepth 1 -type f -executable -exec cp {} "$OUT/bin" \;
    ;;
esac
