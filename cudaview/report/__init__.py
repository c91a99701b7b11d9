"""Findings as text, JSON or Markdown."""
