class UsageError(Exception):
    """The operator's input or environment is at fault. The command line prints it without a traceback."""
