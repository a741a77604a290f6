"""Counted loops of dispatches, submitted many iterations at a time."""
