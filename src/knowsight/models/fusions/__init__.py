"""One module per kind of fusion, named after that kind."""
