"""What only CPU kernels emit."""
