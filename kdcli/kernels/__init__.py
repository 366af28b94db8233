"""The kernel catalogue, users' expressions, and tests of definiteness."""
