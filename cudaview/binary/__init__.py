"""Compiled GPU code: ELF files, cubins, line tables, SASS and names."""
