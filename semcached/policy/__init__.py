"""The rules: what may be cached, how a prompt is read, when a hit is safe. No I/O and no clock."""
