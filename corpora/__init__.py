"""Dated text, from files or downloads to timesteps, splits and token arrays."""
