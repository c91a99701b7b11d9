"""From an exception to its line, lanes, address, cause and fix."""
