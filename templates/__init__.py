"""Prompts, reports, comments and workflows: data that ships with the package."""
