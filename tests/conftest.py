from hypothesis import settings

# The first example of a test may compile kernels.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=12, database=None)
settings.load_profile("seeded")
