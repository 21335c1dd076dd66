"""Projects how fast a fit would be on more cores than this machine has."""
