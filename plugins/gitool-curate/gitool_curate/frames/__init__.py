"""Choosing the frames of a video that are worth labelling."""
