sh "$SRC/stages/crates.sh" program . rustls/crates
