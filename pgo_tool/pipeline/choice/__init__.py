"""Which image a link publishes. `best.py` has the steps."""
