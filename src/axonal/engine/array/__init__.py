"""The executor on whole arrays: the readable definition of every op."""
