"""The side that faces providers."""
