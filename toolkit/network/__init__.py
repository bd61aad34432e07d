"""The neural first stage. Importing any module of this package loads TensorFlow."""
