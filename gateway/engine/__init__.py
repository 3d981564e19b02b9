"""Runs a request through the steps of a rewrite, with a server or without."""
