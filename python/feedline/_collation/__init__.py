"""The last stage of making a batch: collators, and the user's own `collate_fn`."""
