"""State kept between requests: summaries, task states, users' memory and the classifier's choice."""
