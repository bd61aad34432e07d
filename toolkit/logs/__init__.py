"""Reading and writing click logs."""
