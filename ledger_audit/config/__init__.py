"""Policies, presets and read options."""
