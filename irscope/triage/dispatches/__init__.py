"""These tell what a dispatch of either compiler reads and writes, and what it should compute."""
