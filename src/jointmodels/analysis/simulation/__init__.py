"""Data drawn from a model: a study and a truth go in, and tables that the model can be fitted to come out."""
