"""Graph message passing: one plain definition, and its fused kernels."""
