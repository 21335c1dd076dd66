"""The members and the linear path."""
