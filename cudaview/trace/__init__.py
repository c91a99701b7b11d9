"""The timeline of a session, and its recording."""
