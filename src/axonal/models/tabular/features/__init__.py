"""What is fitted to the targets before the networks: text, photos, statistics and ratios."""
