"""Conveniences for building IR: `types` and `meta`."""
