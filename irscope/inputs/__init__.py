"""What a file is, and its plain text; converters for programs that are not MLIR text."""
