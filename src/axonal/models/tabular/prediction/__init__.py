"""A fitted ensemble, and the way of new rows through it."""
