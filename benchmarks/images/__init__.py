"""The image datasets, the recipes, and each loader that is measured on them."""
