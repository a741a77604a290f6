"""PyTorch, JAX and onnxruntime: a model's program with layer names, and each layer's value."""
