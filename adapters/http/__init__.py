"""Recommendations over HTTP."""

from recokit.adapters.http.app import create_app
from recokit.adapters.http.server import require_token, serve, serve_workers

__all__ = ["create_app", "require_token", "serve", "serve_workers"]
