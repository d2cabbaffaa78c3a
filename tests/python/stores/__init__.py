"""Remote data: a file or a few for each store, and for what the stores share."""
