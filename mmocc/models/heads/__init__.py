"""Detection heads and assigners that MMDetection lacks."""
