"""State that the gateway derives with its own model calls."""
