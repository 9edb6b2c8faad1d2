"""A small set of drawn how-to videos, to try the whole pipeline without any data."""
