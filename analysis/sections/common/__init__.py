"""This package holds the sentences, tables and figures that several sections use."""
