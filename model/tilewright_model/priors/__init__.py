"""Rounds in which a trained model has a say."""
