"""What a session knows at each stop, and where it reads that from."""
