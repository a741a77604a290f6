"""`reduce`: a small program that still goes wrong in the same way."""
