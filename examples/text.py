"""Messages are sent to the right team, by their text and by an ordinary column beside it."""

import numpy as np
import pandas as pd

from axonal import TabularClassifier

COMPLAINTS = {
    "billing": ["I was charged twice for", "the invoice is wrong for", "I want a refund for"],
    "delivery": ["the courier lost", "I am still waiting for", "nobody has delivered"],
    "repairs": ["there is a crack in", "smoke comes out of", "I cannot switch on"],
}
OPENINGS = ["Hello,", "Good morning,", "Please help,", "Once again", "Sorry, but"]
PRODUCTS = ["kettle", "lamp", "radio", "printer", "toaster", "phone", "heater", "camera"]

random = np.random.default_rng(0)
teams = random.choice(list(COMPLAINTS), 600)
messages = [
    f"{random.choice(OPENINGS)} {random.choice(COMPLAINTS[team])} my {random.choice(PRODUCTS)}, "
    f"order {random.integers(10_000, 99_999)}"
    for team in teams
]
tickets = pd.DataFrame({"message": messages, "channel": random.choice(["mail", "chat"], 600)})

model = TabularClassifier(preset="fast").fit(tickets, teams)
print(model.columns_)

# The model also reads parts of words, so it copes with spelling mistakes and new wording.
for message in ["You chargd me twice!", "Still wating, where is the courier?", "It has a crack"]:
    print(f"{message!r} goes to {model.predict({'message': message, 'channel': 'chat'})[0]}.")
