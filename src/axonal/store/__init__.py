"""The model file: tensors and JSON, checked on reading and written atomically."""
