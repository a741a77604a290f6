"""Lowers host code to the instructions of the VM, and writes those as a module."""
