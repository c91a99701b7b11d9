"""Gives the build its dependencies, from pyproject.toml. NVIDIA's tools need glibc, and no marker can ask for that."""

from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.tags import platform_tags


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["dependencies"] = list(self.config["dependencies"])
        if not any(tag.startswith("musllinux") for tag in platform_tags()):
            metadata["dependencies"] += self.config["unless-musl"]
