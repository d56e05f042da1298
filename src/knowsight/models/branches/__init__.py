"""One module per kind of branch, named after that kind."""
