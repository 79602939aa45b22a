"""One reader for each kind of file. `data.files` chooses among them."""
