"""Two builds of one program side by side: their times, their memory, and why they differ."""
