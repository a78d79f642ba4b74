"""Tasks that come with qlearn, written as pure functions."""


def __getattr__(name: str) -> object:
    if name in ("BUILTINS", "register_with_gymnasium"):
        from qlearn.tasks import registry

        return getattr(registry, name)
    raise AttributeError(name)
