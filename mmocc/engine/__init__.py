"""Multi-stage training and testing on MMEngine's Runner."""

import mmocc.compat  # noqa: F401  # Must precede the import of MMDetection.
