"""These modules read rows of text, dates and labels from users' files."""
