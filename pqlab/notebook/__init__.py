"""What a notebook needs: the book, the cell magic and the widgets."""
