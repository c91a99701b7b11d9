"""Explains the text that CUDA's tools print. `stream` undoes what pasting did to it, once for all families."""
