"""A backbone turns a sequence of word vectors into hidden states."""
