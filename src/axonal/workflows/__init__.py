"""Train, predict, evaluate and export on files: the commands, as Python functions."""
