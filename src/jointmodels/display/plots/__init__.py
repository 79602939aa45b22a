"""From tables to Matplotlib figures. Matplotlib itself is imported only when one is drawn."""
