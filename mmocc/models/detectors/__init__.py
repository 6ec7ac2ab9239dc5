"""Video detectors that wrap MMDetection detectors."""
