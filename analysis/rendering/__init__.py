"""This package writes tables, figures and sections as files, a page and terminal text."""
