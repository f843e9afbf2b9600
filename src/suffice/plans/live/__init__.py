"""One case at a time, and batches whose values are fetched on demand."""
