"""What is kept of the turns that a cut drops."""
