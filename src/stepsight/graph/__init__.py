"""The procedural knowledge graph of Zhou et al. (2023), and its pseudo labels."""
