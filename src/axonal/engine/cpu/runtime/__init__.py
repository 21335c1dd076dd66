"""Running a plan, on one thread or several."""
