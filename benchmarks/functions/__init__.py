"""The measurements of benchmarks/workers.py, each for a process of its own."""
