"""Reads test code without running it. Pure.

`python_outline` and `brace_outline` turn a file into an `outline`: its tests and helpers, each a list of steps.
`leeway` adds what the steps' values let pass, and `weakening` compares a test's old outline with its new one.
"""
