"""How well a model will do on new rows: what is held out, and how it is scored."""
