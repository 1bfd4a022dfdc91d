"""Reads a text into the terms that carry its meaning. Knows languages, and nothing of caching."""
