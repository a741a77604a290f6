"""What can be read from IR text alone, whichever compiler printed it."""
