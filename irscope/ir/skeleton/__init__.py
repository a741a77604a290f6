"""Tolerant reading of MLIR text in any dialect: tokens, ops, locations and differences."""
