"""Decides what a prompt holds. Pure and synchronous: all I/O belongs to `gateway`."""
