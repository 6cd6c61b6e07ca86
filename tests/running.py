"""Synthetic running text whose topic lasts for many lines, so that remembering it pays."""

import numpy as np

from models.lstm import LSTM
from tests.planted import FUNCTION_WORDS

LINES = {"train": 500, "valid": 120, "test": 120}
TOPIC_LINES, TOPIC_WORDS, WORDS = 30, 6, 60

OWN = "tests.running:MyModel"
STATIC_STUDY = {
    "models": f"lstm, lstm+cache, LSTM+Dynamic, Narrow_One, {OWN}",
    "recipe": {"narrow-one": {"base": "lstm", "units": 8}},
    "network": {"epochs": 4, "tokens_per_step": 256},
    "trials": 1,
    "seeds": 3,
}


class MyModel(LSTM):
    name, title = "mine", "Mine"


def running_lines(count, seed):
    random, lines = np.random.default_rng(seed), []
    for number in range(count):
        if number % TOPIC_LINES == 0:
            topic = random.choice(WORDS, TOPIC_WORDS, replace=False)
        words = random.choice(topic, random.integers(2, 6))
        lines.append(" ".join(f"{random.choice(FUNCTION_WORDS)} w{word}" for word in words))
    return lines


def write_running_text(folder, name="{}.txt", **other_lines):
    folder.mkdir(parents=True)
    for seed, (split, count) in enumerate(LINES.items()):
        lines = other_lines.get(split, running_lines(count, seed))
        (folder / name.format(split)).write_text("".join(f"{line}\n" for line in lines))
    return folder
