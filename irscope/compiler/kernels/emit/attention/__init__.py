"""Lowers attention kernels, which take their keys a tile at a time with an online softmax."""
