"""The tools of NVIDIA's that are installed with cudaview."""

import sys
from pathlib import Path


def bundled_tools() -> list[str]:
    """Folders in which NVIDIA's wheels put nvdisasm and cuobjdump."""
    return sorted({str(tool.parent) for folder in sys.path for tool in Path(folder).glob("nvidia/cu*/bin/nvdisasm")})
