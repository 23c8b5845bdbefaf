"""The journal: decides, claims and records each attempt of a script."""
