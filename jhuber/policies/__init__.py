"""A file per algorithm, built from shared parts. Policies know nothing of environments."""
