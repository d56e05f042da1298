"""Metrics, and the evaluator that serves every model."""
