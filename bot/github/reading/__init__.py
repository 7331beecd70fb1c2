"""Reads GitHub's Markdown as a person sees it. Text that a maintainer could not see is no part of what they asked."""
