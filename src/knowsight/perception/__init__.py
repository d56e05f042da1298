"""Photos, the symbols and regions in them, and the feature store."""
