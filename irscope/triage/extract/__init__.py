"""`extract` saves one dispatch with its real inputs, as a program of its own."""
