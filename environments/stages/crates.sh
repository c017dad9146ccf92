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
    mkdir -p src
    echo 'fn main() {}' >src/main.rs
    cargo build --release --locked
    cargo clean --release --frozen --package "$(cargo pkgid --frozen)"
    find $CARGO_TARGET_DIR -name '*.o' -delete
    mv "$CARGO_HOME/registry" $CARGO_TARGET_DIR "$OUT"
    ;;
program)
    # As a wrapper, clippy reads the compiled crates; `cargo clippy` would check each of them again.
    RUSTC_WORKSPACE_WRAPPER=$(command -v clippy-driver) cargo rustc --release --locked -- -D warnings -C opt-level=0
    cargo build --release --locked
    mkdir -p "$OUT/bin"
    find $CARGO_TARGET_DIR/release -maxdepth 1 -type f -executable -exec cp {} "$OUT/bin" \;
    ;;
esac
