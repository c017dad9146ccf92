"""The clients and servers that a layer can start. See docs/peers.md."""
