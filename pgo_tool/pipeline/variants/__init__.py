"""The job on another build of the project: compiled with a profile, or with tagged code freed."""
