"""The loader: its epochs, its limits, and how it behaves when something fails."""
