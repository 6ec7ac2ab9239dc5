"""ONNX export, INT8 quantization and torch.compile, for the per-frame step of a model."""
