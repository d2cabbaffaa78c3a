"""What worked with any release must keep working. tests/stored has each release's records."""
