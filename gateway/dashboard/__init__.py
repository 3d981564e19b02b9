"""/ui and /admin."""
