"""One run, a chunk of runs, and a sweep of chunks."""
