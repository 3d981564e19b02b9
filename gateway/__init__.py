"""The I/O around `middleware`: server, upstreams, storage, background jobs and tools."""
