"""The toolbox composes a model from the parts that a recipe names."""
