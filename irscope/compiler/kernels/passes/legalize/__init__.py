"""Rewrites what a target lacks in terms of what it has, on scalars and vectors alike."""
