"""Features describe candidates."""
