"""This package finds the words whose uses moved, with the help of a pretrained encoder."""
