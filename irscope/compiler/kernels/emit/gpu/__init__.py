"""What only GPU kernels emit."""
