"""Choosing the rows that are held out."""
