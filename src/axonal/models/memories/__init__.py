"""Associative memories, self-organising maps and adaptive resonance."""
