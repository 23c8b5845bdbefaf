"""The journal's gate: decides, claims and records each attempt of a script."""
