"""The conversation with the model, and its tools."""
