"""A head turns hidden states into probabilities of words."""
