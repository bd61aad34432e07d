"""Small tools that know nothing of recommending."""
