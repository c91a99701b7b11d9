"""cudaview, from Python: `explain` and `open_dump`. docs/python.md describes them. All else is private."""

__version__ = "0.1.0"
__all__ = ["CudaviewError", "Dump", "Finding", "Report", "explain", "open_dump"]

TYPE_CHECKING = False  # type checkers take it as true, and `typing` need not be imported
if TYPE_CHECKING:
    from cudaview.api import explain, open_dump
    from cudaview.api.dump import Dump
    from cudaview.api.results import Finding, Report
    from cudaview.errors import CudaviewError
else:
    _HOMES = {"CudaviewError": "errors", "Dump": "api.dump", "Finding": "api.results", "Report": "api.results"}

    def __getattr__(name):
        # Each name is imported at its first use, so that `import cudaview` is instant.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import importlib

        return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)

    def __dir__():
        return [*globals(), *__all__]
