"""Frozen pretrained models, run for inference only."""
