"""The two measurements of benchmarks/dataloader.py."""
