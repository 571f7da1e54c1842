"""A user's functions as machine code. The interpreter takes over wherever that might differ from Python."""
