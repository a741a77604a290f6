"""What the tensor phases share: symbolic sizes, and generic ops as `linalg.generic`."""
