"""Reading tables, matching them by id, and checking them against the model."""
