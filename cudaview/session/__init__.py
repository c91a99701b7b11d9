"""A GPU's state and perhaps a debugger, behind the one interface that the screen, recipes and traces use."""
