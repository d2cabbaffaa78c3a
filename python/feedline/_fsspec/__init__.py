"""Reading through fsspec, which is imported only when a path needs it."""
