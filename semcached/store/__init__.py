"""What lies in the data directory: entries, their indexes and the format version."""
