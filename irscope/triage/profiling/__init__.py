"""`profile`: how long each kernel takes, how much work it does, and what holds it back."""
