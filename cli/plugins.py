import inspect
from typing import TYPE_CHECKING

from recokit.cli._console import out
from recokit.errors import RecokitError

if TYPE_CHECKING:
    from recokit.support.config import Config


def plugins() -> None:
    """List the installed plugins, and every option that --set takes."""
    from recokit.contracts import KINDS, SLOTS
    from recokit.settings.layers import PRESETS, SECTIONS
    from recokit.settings.registry import find, installed

    for kind in KINDS:
        out.print(f"\n--{kind}", style="bold")
        for name in installed(kind):
            try:
                plugin = find(kind, name)
            except RecokitError as error:
                out.print(f"  {name}: {error}", style="red")
                continue
            out.print(f"  {name}: " + (inspect.getdoc(plugin) or "").partition("\n")[0])
            _print_options(kind if kind in SLOTS else f"{kind}s.{name}", plugin.config_class())
    out.print("\n--preset", style="bold")
    out.print(f"  {', '.join([*PRESETS, *installed('preset')])}")
    out.print("\nThe toolkit's own options", style="bold")
    for section, config in SECTIONS.items():
        _print_options(section, config)


def _print_options(section: str, config: "type[Config]") -> None:
    for name, field in config.model_fields.items():
        default = "(required)" if field.is_required() else field.get_default(call_default_factory=True)
        out.print(f"      {f'{section}.{name}={default}':<36} {field.description or ''}", style="dim")
