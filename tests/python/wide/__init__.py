"""Tables with very many columns."""
