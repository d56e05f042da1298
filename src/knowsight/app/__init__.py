"""The command line and the server: thin layers over the Python API."""
