"""Reading each kind of source, locally and from servers."""
