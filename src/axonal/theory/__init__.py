"""The theorems about networks, as constructions that run."""
