"""Pure functions from the model to conclusions."""
