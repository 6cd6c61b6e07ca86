"""The baseline is a weight-dropped, tied LSTM that is not told the time."""

from models.spec import ModelSpec


class LSTM(ModelSpec):
    name, title = "lstm", "LSTM"
    adaptation_rate = 0.002
