"""A fit as a page to share, and fits and models in a notebook."""
