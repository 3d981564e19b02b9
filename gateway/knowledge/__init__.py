"""The knowledge base: ingest, search and retrieval."""
