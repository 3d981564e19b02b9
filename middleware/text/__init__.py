"""Language tools for Chinese and English that need no model."""
