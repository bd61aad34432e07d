"""The built-in plugins. They arrive through entry points, like any third party's."""
