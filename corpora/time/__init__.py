"""These modules turn dates into timesteps."""
