"""Each benchmark's files, read into examples."""
