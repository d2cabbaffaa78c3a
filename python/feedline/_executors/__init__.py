"""The places where the user's functions can run."""
