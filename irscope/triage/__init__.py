"""Tools that run a program again: `compare`, `bisect`, `extract` and `reduce`."""
