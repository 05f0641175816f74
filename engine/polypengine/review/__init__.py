"""Chooses what to review: findings, poor frames and the review queue. No torch."""
