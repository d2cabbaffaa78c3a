"""What is particular to torch, TensorFlow and JAX."""
