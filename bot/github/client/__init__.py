"""The client for GitHub's API: how requests are sent, which ones are made, and what is read from the replies."""
