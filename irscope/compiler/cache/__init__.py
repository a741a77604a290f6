"""What was compiled before: whole modules, IREE's builds, and LLVM's output for single kernels."""
