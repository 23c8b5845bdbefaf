"""Enums, column names and plain data types. It imports no NumPy."""
