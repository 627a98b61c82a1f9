"""Locks, whole writes, and what is kept from one link to the next."""
