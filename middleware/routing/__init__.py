"""Chooses the mode of a request."""
