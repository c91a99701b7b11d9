"""What the debugger's actions do. Each module is one group of them, and `actions.py` says which wait their turn."""
