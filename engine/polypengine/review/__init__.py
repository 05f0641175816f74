"""What deserves a person's look: findings, poor frames and the review queue. No torch."""
