"""The Paprika adapter and the objectives that train it."""
