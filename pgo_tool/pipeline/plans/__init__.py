"""Gets a plan and links it: by a search, from the cache or from a file."""
