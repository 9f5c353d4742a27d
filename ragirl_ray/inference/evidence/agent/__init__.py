"""Somebody else's agent: asked what it would do, or run in its environment."""
