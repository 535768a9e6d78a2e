"""Results, statistics and plots. Nothing here knows of JAX."""
