"""The search proposes hyperparameters and prunes hopeless trials."""
