"""Miracle on GitHub: from an event to a task, and from a result to a pull request.

To see how a label becomes a pull request, read these in order:

    event.py                skips an event that is not for Miracle, and reports the result to the job
    handlers/dispatch.py    finds what is asked, checks who asked, and chooses a handler
    handlers/fix.py         builds the task, runs it, publishes the patch and replies

Only the handlers hold the `Session`. The other modules each cover one thing, and are given the parts that they need.
"""
