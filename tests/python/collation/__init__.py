"""Padded, Jagged and collate_fn."""
