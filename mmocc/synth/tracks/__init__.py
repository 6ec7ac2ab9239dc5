"""Simulated object tracks, detections and image cues for training the tracker. No pixels."""
