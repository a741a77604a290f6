"""The `flow` phase: generic ops fused into kernels, and host code that dispatches them."""
