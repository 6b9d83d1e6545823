"""Growing the embedded forest and its refits."""
