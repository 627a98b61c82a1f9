"""The figures and files that describe a finished link."""
