"""These modules write what the commands show in a terminal."""
