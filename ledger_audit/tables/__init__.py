"""Columnar data types that the stages exchange."""
