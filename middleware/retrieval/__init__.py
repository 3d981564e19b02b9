"""Knowledge-base search without its I/O: the query, what is indexed, and the ranking."""
