"""The neural first stage. `network`, `groups`, `lite` and `search` answer without TensorFlow; the rest load it."""
