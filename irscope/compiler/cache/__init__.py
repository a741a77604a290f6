"""What was compiled before: whole modules, and LLVM's output for single kernels."""
