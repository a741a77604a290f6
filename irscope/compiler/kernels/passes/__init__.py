"""The passes that work on kernels."""
