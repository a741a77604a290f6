"""onnxruntime's own ops, as its optimizer and its quantizer write them.

The importer drops an op's domain, so where a name is also ONNX's, the inputs tell the two apart.
"""

from irscope.compiler.frontends.onnx.contrib import attention, fused, quantized  # noqa: F401
