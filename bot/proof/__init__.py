"""The test runs, and the verdict that follows from them."""
