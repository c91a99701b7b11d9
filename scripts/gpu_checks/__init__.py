"""What scripts/check-gpu runs. Each check has a process of its own, so that a hang or a crash costs only that check."""

from scripts.gpu_checks import bugs, debugging, hardware, rewinds  # noqa: F401 - each registers its checks
from scripts.gpu_checks.bench import CHECKS

__all__ = ["CHECKS"]
