"""Wrong numbers: arrays against a reference, and the accesses of a line."""
