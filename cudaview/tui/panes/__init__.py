"""One file to a pane. A pane draws a snapshot, and asks for an action by name."""
