"""Miracle. These modules are internal: the action, the command and the files it writes are the public surface."""
