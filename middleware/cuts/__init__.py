"""Which messages stay in the prompt."""
