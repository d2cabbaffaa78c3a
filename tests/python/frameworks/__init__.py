"""Feedline under the training frameworks. The scripts in jobs/ run in processes of their own."""
