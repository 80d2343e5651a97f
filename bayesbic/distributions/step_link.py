"""How a distribution brings its step with it."""

from importlib import import_module


class StepLink:
    """Loads the module that registers a step, here and wherever its holder is unpickled.

    `pm.sample` knows only the steps that have been imported, and silently gives any other variable
    to Metropolis. A step imports its distribution, so the way back is a name, followed on use.
    """

    def __init__(self, module: str) -> None:
        self.module = module
        import_module(module)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return StepLink, (self.module,)
