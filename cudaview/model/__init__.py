"""What cudaview knows, as frozen and typed values that any source can produce."""
