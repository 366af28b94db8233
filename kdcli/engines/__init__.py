"""Sums of a kernel over atoms. Engines know nothing of meshes or files."""
