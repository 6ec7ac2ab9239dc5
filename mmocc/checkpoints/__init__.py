"""Config and checkpoint loading, hub downloads and checkpoint converters."""

import mmocc.compat  # noqa: F401  # Must precede the import of MMDetection.
