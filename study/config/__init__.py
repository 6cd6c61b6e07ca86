"""These modules turn a budget, a TOML file and flags into the definition of a study."""
