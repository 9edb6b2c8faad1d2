"""Reports on test videos, and the papers' tables."""
