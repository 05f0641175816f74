"""Chooses what to review: findings, poor frames, the queue and the sheet's order. No torch."""
