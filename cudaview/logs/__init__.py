"""Reads the text that CUDA's tools and programs print, as typed records. analysis/logs/ draws the conclusions."""
