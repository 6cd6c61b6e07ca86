"""These modules describe a corpus without training a model."""
