"""The knowledge graph, its sources, and the linking of text to its concepts."""
