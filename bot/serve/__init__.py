"""`miracle mcp`: the tools and the proof, for an editor's agent."""
