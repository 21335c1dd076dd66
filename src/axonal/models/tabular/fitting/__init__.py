"""From encoded rows to a calibrated ensemble."""
