"""The working parts that the engine puts in order."""
