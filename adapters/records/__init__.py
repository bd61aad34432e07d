"""What a stream reads and writes."""
