"""Revision 0001 imports this name, and a released revision is never edited."""

from gateway.store.knowledge_schema import create_text_index

__all__ = ["create_text_index"]
