"""Sessions: the engine process, breakpoints, time travel and expressions."""
