"""cudaview, from Python: `explain`, `snap`, `open_dump` and `debug`. docs/python.md has them. All else is private."""

__version__ = "0.1.0"
__all__ = ["CudaviewError", "Dump", "Finding", "Report", "Session", "Stop", "debug", "explain", "open_dump", "snap"]

TYPE_CHECKING = False  # type checkers take it as true, and `typing` need not be imported
if TYPE_CHECKING:
    from cudaview.api import explain, open_dump, snap
    from cudaview.api.dump import Dump
    from cudaview.api.results import Finding, Report
    from cudaview.errors import CudaviewError
    from cudaview.scripting.results import Stop
    from cudaview.scripting.session import Session, debug
else:
    _HOMES = {"CudaviewError": "errors", "Dump": "api.dump", "Finding": "api.results", "Report": "api.results"}
    _HOMES |= {"Session": "scripting.session", "debug": "scripting.session", "Stop": "scripting.results"}

    def __getattr__(name):
        # Each name is imported at its first use, so that `import cudaview` is instant.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import importlib

        return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)

    def __dir__():
        return [*globals(), *__all__]
