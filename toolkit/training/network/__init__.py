"""Trains the network. Importing any module here loads TensorFlow."""
