"""Lowers a kernel to loops, vectors and buffers, as its schedule says."""
