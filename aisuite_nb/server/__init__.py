"""An agent behind an HTTP API. Needs the `server` extra."""

try:
    from .app import create_app
except ModuleNotFoundError as missing:
    if missing.name != "fastapi":
        raise
    raise ModuleNotFoundError(
        "Serving needs FastAPI. Run: pip install fastapi uvicorn"
    ) from missing

__all__ = ["create_app"]
