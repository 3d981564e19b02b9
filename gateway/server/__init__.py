"""The HTTP side that faces clients."""
