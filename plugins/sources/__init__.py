"""Sources propose candidates. Most also describe them."""
