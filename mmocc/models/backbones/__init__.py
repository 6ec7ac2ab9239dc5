"""Backbones that MMDetection lacks, and pretrained backbone weights."""
