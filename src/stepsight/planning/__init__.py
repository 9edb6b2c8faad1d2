"""From a start and a goal observation to the steps between them."""
