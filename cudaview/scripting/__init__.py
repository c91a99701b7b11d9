"""`cudaview.debug`: a session from plain Python."""
