"""The video pipeline that composes a detector with a tracker. Does not import torch."""
