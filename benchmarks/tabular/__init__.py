"""The measurements of tables.py."""
