"""Model folders: their files, versions and migrations."""
