"""Video decoding and encoding, image directories and live sources."""
