"""What the tensor phases share: symbolic sizes, and loop nests as `linalg.generic`."""
