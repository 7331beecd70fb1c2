"""Plain data, errors and text handling that every other package uses."""
