"""Lowers tensors to memory on devices, and to submissions that timepoints order."""
