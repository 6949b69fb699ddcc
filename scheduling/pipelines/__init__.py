"""A pipeline's steps: their order, how far they have come, and the drawing of their graph."""
