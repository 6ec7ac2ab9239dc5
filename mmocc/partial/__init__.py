"""A segmentation-aware HOG detector of partially occluded objects, and a DPM. Imports no torch."""
