"""Looking inside kernels with the emulator."""
