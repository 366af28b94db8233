"""Questions about shapes: distances, embeddings, neighbours, clusters and means."""
