"""These modules cut documents and running text into batches."""
