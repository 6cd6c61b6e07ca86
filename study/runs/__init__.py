"""These modules do the runs of each stage. They know neither Ray nor the terminal."""
