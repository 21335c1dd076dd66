"""How each column is read, and which views of it the model gets."""
