"""Pictures of results. They need the `plot` extra, which is loaded only to draw."""
