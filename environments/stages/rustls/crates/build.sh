sh "$SRC/stages/crates.sh" dependencies ..
