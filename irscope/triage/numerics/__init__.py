"""These measure how far rounding alone can move each element that a program computes."""
