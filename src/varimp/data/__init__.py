"""Tables, targets and tasks, groups of columns, and how rows hang together."""
