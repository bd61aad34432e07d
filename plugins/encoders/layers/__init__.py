"""The encoders' Keras layers. They stand apart because a saved model answers without importing TensorFlow."""
