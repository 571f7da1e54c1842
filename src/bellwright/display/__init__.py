"""Numbers and tables as text for people to read."""
