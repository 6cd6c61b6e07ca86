"""Language models of changing text, and how one is trained, scored, adapted and sampled."""
