"""`compare` and `bisect` find the first dispatch, or pass, at which a program goes wrong."""
