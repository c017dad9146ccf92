"""One module or package for each layer."""
