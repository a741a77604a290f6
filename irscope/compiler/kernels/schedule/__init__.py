"""Chooses each kernel's schedule, by estimating what the emitted code would cost."""
