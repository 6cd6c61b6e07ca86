"""An optimiser turns gradients into new weights."""
