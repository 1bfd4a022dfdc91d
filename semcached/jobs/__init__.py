"""What the operator runs: each job reads files, calls the cache and returns a result for a command to print."""
