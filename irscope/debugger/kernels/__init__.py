"""Stepping through one workgroup of a kernel, on the emulator."""
