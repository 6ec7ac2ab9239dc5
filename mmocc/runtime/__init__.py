"""The export file format, and ONNX Runtime and OpenVINO sessions. Does not import torch."""
