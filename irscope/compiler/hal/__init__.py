"""Lowers regions and timepoints to buffers, command buffers and fences."""
