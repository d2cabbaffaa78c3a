"""The steps that the recipes of particular tasks and libraries need."""
