"""An invented GPU on `cudaview.emulator`. `machine.Machine` runs it, and `capture.captured` dumps its state."""
