"""Translates lowered kernels to machine code, PTX or SPIR-V, and links those in one executable."""
