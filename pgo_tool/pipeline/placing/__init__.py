"""Gets from a profile or a stored plan to a linked image."""
