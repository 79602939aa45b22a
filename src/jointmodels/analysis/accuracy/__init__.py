"""How well risks foretold what happened."""
