"""These watch the tensors of a running program, for `--values`, `--sanitize` and `check`."""
