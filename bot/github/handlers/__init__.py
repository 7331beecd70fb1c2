"""One handler for each kind of work: a fix, a proof, the publish job, the chores and the backlog."""
