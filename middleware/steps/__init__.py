"""What the steps of an agent did: which tool, on which files, and how it ended."""
