"""What every layer runs on: compilation, workers, memory and progress."""
