"""Many fits at once: the runner, and what is built on it."""
