"""Helpers that several test modules share. A test module never imports another."""
