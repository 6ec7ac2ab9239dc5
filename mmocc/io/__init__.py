"""Video, labels and detections on disk. Nothing here imports torch."""
