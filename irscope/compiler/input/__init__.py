"""The `input` phase: every front end and every tensor op, down to generic ops."""
