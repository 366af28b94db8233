"""Turning and shifting shapes into one frame."""
