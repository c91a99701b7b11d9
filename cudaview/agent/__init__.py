"""`cudaview mcp`: the Model Context Protocol, for coding agents."""
