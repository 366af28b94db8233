"""Bending a template towards a shape, or towards a weighted sum of shapes."""
