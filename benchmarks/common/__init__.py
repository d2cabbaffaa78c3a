"""What every benchmark uses to run and time its measurements."""
