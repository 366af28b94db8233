"""Which files a run reads and writes, and what they are called."""
