"""Shapes, their orientation, and the atoms that stand for them."""
