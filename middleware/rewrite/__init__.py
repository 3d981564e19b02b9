"""The pure steps of a rewrite: plan, assemble, mark, account."""
