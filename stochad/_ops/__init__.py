"""The operations and their wrappers, one family a file."""
