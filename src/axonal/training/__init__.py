"""Training and prediction: builds programs from networks and runs them on an executor."""
