"""`--compiler iree`: running the user's `iree-compile`, and watching its passes."""
