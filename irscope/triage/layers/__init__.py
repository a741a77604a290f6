"""`compare --activations`: a run held against the values that its framework saved.

`comparing.compare_layers` takes any `activations.Activations`, and returns a `LayersResult`.
"""
