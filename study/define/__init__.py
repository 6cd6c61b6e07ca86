"""These modules turn a budget, a TOML file and flags into a new study, or a grown one."""
