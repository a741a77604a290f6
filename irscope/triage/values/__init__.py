"""What dispatches compute: statistics, `compare`, `bisect`, `extract` and `reduce`."""
