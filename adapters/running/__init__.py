"""What every long-running process needs: reloading, health and metrics."""
