"""Models and fits as text, and progress as a bar."""
