"""The engine that `reranker engine up` keeps running between commands."""

from reranker.launch.engine_directory import Engine, EngineDirectory
from reranker.launch.folders import state_folder


def up(engine: str | None = None, port: int = 0) -> Engine:
    """Start the kept engine unless it runs. With no choice, the last one, with its indices."""
    return _slot().start(engine, port=port, keep=True)


def down(*, delete: bool = False) -> None:
    """Stop the kept engine. Its indices stay, unless `delete`."""
    _slot().stop(delete=delete)


def running() -> Engine | None:
    return _slot().running()


def running_url() -> str | None:
    engine = running()
    return engine.url if engine else None


def _slot() -> EngineDirectory:
    return EngineDirectory(state_folder())
