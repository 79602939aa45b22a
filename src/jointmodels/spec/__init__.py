"""What the user wrote, checked as far as it can be without data."""
