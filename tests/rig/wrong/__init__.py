"""Wrong results, planted by one edit of a sound kernel. `python -m tests.rig.wrong` prints the score."""
