from hypothesis import Phase, settings

# The first example of a test may compile kernels.
# Shrinking would compile more, for minutes.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=12,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("seeded")
