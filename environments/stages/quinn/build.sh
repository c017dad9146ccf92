sh "$SRC/stages/crates.sh" program . quinn/crates
