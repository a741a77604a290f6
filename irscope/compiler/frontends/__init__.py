"""The dialects that models arrive in, lowered through one tensor builder."""
