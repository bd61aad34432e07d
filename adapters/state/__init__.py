"""Sessions, positions and learned clicks in SQL."""
