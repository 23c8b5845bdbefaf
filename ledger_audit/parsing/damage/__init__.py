"""Damaged input: evidence that may belong to a request but cannot be read as part of it."""
