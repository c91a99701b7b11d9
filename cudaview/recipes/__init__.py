"""Scripted sessions, from YAML files."""
