"""The readers of IR in other compilers' dialects, which turn its text into typed facts."""
