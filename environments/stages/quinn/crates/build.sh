sh "$SRC/stages/crates.sh" dependencies .. rustls/crates
