"""Recommendations over HTTP."""

from recokit.adapters.http.app import create_app, require_token, serve

__all__ = ["create_app", "require_token", "serve"]
