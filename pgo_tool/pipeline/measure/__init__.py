"""What is known before there is a plan: runs, worst cases, and estimates of the gain."""
