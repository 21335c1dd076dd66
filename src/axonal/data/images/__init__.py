"""Images from arrays, files and folders."""
