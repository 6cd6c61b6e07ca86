"""Planning says which runs a study has, in what order, and which trials won. It needs no torch."""
