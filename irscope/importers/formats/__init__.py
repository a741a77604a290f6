"""The readers of what other tools print: one module for each format."""
