"""Finds attention among generic ops, and makes one dispatch region of each."""
