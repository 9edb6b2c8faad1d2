"""Scores of predictions, in percent unless they are divergences."""
