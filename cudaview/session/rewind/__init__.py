"""Takes a launch from a GPU, runs a block of it on the CPU, and serves that as a session of its own."""
