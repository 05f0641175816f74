"""What the user is told: the banner, the next step and the tour."""
