"""Several ranks under one control."""
