"""The journal's tables and locks, and atomic file writes."""
