"""Clicks and items: as a log gives them, and as the model reads them."""
