"""`miracle init` and `miracle doctor`: write a workflow for a project, and check the set-up."""
