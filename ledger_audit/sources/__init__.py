"""Readers: files, databases and frames to `RawTable`. Start at `reader.read_sources`."""
