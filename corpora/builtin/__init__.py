"""These modules fetch and describe the built-in corpora."""
