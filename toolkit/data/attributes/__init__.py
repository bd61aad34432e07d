"""What an item table says about items: how each column is used, and which items look alike."""
