"""The HTTP API and its one page. It needs the `serve` extra."""
