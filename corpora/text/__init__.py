"""These modules turn texts into token ids."""
