"""The one training loop, with its schedule, its checkpoints and its processes."""
