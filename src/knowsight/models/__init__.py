"""Branches, fusions, presets and the model folder."""
