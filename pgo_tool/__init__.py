"""Makes firmware faster by placing its code from a profile."""

__version__ = "0.2.0"
