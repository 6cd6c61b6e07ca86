"""These modules put a trained model to use: to classify, generate and probe."""
