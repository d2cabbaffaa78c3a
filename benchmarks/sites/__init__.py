"""Web servers on loopback, and the loaders that benchmarks/web.py points at them."""
