"""The user's own facts: tables and triples, read as they are and answered from without training."""
