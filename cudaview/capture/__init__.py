"""Gets dumps out of jobs that run with no debugger."""
