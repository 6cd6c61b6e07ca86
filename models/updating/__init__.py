"""These methods let a trained model learn from new text."""
