"""The readers of foreign formats and dialects. Only a reader knows a spelling."""
