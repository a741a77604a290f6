"""Recording a Python program that uses IREE's runtime, and making its calls again."""
