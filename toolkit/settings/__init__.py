"""What to build: options, presets and the plugin registry."""
