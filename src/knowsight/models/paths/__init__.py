"""The parts of the paths branch: the facts near a question, and the vectors of their texts."""
