"""What the HTTP routes share: bodies, headers, identity and errors."""
