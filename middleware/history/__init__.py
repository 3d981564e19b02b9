"""What the client sent: the request, and its conversation with hashes and legal cuts."""
