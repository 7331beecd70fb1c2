"""Taking Miracle on: writing a workflow for a project, and checking the set-up."""
