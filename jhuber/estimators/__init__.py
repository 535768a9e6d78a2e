"""Regression estimators. They know nothing of bandits."""
