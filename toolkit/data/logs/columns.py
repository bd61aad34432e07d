"""Which column is which: by a flag, or else by its usual name."""

import logging
import re
from collections.abc import Iterable, Mapping

import polars as pl

from recokit.data.logs.tables import Table
from recokit.errors import RecokitError

log = logging.getLogger("recokit")

# For each role, its names in tiers. A later tier counts only when no column has a name of an earlier one.
# A name also stands for itself followed by "id".
USUAL_NAMES = {
    "session": ["session usersession sess sessionkey sessionuuid gasession", "visit sid"],
    "visitor": ["visitor user customer client userpseudo anonymous", "cookie uid distinct device"],
    "item": [
        "item product sku article itemsku productsku",
        "aid asin stockcode productcode itemcode items products movie track",
    ],
    "time": [
        "timestamp time ts datetime eventtime eventtimestamp eventts clicktime unixtime epoch timestampms timestamputc",
        "createdat occurredat clickedat viewedat eventat",
        "date eventdate",
    ],
    "position": ["position pos sequence seq step timeframe clickorder", "order"],
    "event": ["eventtype eventname actiontype behaviortype behaviourtype interactiontype", "event action", "type"],
    "category": ["category categoryname itemcategory productcategory maincategory", "categorycode categoryid cat"],
    "description": ["brand itembrand manufacturer price itemprice unitprice title itemname productname producttitle"],
    "available": ["available isavailable availability instock isinstock active isactive"],
    "stock": ["stock stockcount stocklevel stockquantity stockqty inventory quantity qty onhand"],
    "sold_out": ["soldout outofstock unavailable discontinued"],
    "blocked": ["blocked block isblocked blocklist blocklisted blacklisted banned excluded"],
    "allowed": ["allowed allow isallowed allowlist allowlisted whitelisted"],
}
# `event_id` numbers the rows and `order_id` the purchases, so only these roles take the suffix.
_ID_ROLES = ("session", "visitor", "item")
_TIERS = {
    role: [{name + end for name in tier.split() for end in ("", "id" * (role in _ID_ROLES))} for tier in tiers]
    for role, tiers in USUAL_NAMES.items()
}
_ALL_NAMES = {name for tiers in _TIERS.values() for tier in tiers for name in tier}


def plain(name: str) -> str:
    """'Session ID' and RecBole's 'session_id:token' are both 'sessionid'."""
    return re.sub(r":(token|float)$|[\W_]", "", name.strip().casefold())


def _spellings(column: str) -> set[str]:
    """'Time (UTC)', 'page 1 (main category)' and 'events.ts' each hold a usual name."""
    parts = re.split(r"[(\[]", column)
    last = column.rpartition(".")[2]
    return {plain(name) for name in (column, *parts, last)}


def recognised(names: Iterable[str], flagged: Iterable[str] = ()) -> int:
    """How many different column names are among these. The header is the row that has most."""
    known = _ALL_NAMES | set(map(plain, flagged))
    return len({name for name in names if len(name) < 100 and plain(name) and _spellings(name) & known})


def named(table: Table, name: str) -> list[str]:
    """The columns called `name`, whatever the case or spacing."""
    return [name] if name in table.columns else [column for column in table.columns if plain(column) == plain(name)]


def listing(columns: Iterable[str]) -> str:
    return ", ".join(repr(column[:40]) for column in columns)


def candidates(table: Table | pl.DataFrame, role: str, taken: Iterable[str | None] = ()) -> list[str]:
    free = [column for column in table.columns if column not in taken]
    for tier in _TIERS[role]:
        if found := [column for column in free if _spellings(column) & tier]:
            # `product` beside `product_id` is the product's name.
            names = set(map(plain, found))
            return [column for column in found if plain(column) + "id" not in names]
    return []


def choose(table: Table, role: str, flags: Mapping[str, str | None], *, required: bool = False) -> str | None:
    """The column that plays `role`. The flag "none" says that no column does."""
    flag, fix = flags.get(role), f"--{role}-column"
    if flag is not None:
        found = named(table, flag)
        if len(found) == 1:
            return found[0]
        if flag.casefold() != "none":
            raise RecokitError(f"{table.name} has no column {flag!r}: give {fix} one of {listing(table.columns)}")
    found = candidates(table, role, flags.values()) if flag is None else []
    if len(found) == 1:
        return found[0]
    if found and required:
        raise RecokitError(f"{table.name}: the {role} column could be any of {listing(found)}; name it with {fix}")
    if required:
        raise missing(table, role, fix)
    if found:
        log.warning(f"{table.name}: the {role} column could be any of {listing(found)}, so none is used; give {fix}")
    return None


def missing(table: Table, what: str, fix: str) -> RecokitError:
    headerless = table.delimited and recognised(table.columns) < 2
    return RecokitError(
        f"{table.name} has no {what} column among {listing(table.columns)}: name it with {fix}"
        + (", or give --column-names if the file has no header" if headerless else "")
    )


def log_columns(table: Table, flags: Mapping[str, str | None]) -> dict[str, str]:
    """{role: column} for a click log. A time that is spread over columns has the roles `time`, `time 1`, ..."""
    chosen = {"item": choose(table, "item", flags, required=True)}
    # A session column outranks a visitor column, unless a flag asks for the visitor.
    asked = [role for role in ("session", "visitor") if (flags.get(role) or "none").casefold() != "none"]
    found = [role for role in ("session", "visitor") if flags.get(role) is None and candidates(table, role)]
    if not asked + found:
        raise missing(table, "session or visitor", "--session-column or --visitor-column")
    owner = (asked + found)[0]
    chosen[owner] = choose(table, owner, flags, required=True)
    for index, column in enumerate(_time_columns(table, flags)):
        chosen[f"time {index}" if index else "time"] = column
    if owner == "visitor" and chosen["time"] is None:
        raise RecokitError(
            f"{table.name}: sessions are cut from a visitor's clicks by time; give --time-column one of "
            f"{listing(table.columns)}, or --session-column {chosen[owner]!r} for one session a visitor"
        )
    for role in ("position", "event"):
        chosen[role] = choose(table, role, flags)
    return {role: column for role, column in chosen.items() if column is not None}


def item_columns(table: Table, used: Iterable[str], flags: Mapping[str, str | None]) -> dict[str, bool]:
    """{a column that may describe the item: whether its name leaves no doubt}"""
    of_clicks = set(used).union(*(names(table, role) for role in ("session", "visitor", "time", "event", "position")))
    categories = names(table, "category")
    if (flag := flags.get("category")) is not None:
        categories = {choose(table, "category", flags) or ""}
        of_clicks |= names(table, "category") if flag.casefold() == "none" else set()
    certain = categories | names(table, "description")
    # `device.category` is not the item's.
    return {
        column: column in certain
        and ("." not in column or flag == column or plain(column).startswith(("item", "product")))
        for column in table.columns
        if column not in of_clicks and plain(column) not in ("", "itemid")
    }


def names(table: Table, role: str) -> set[str]:
    """The columns that have any usual name of this role."""
    return {column for column in table.columns for tier in _TIERS[role] if _spellings(column) & tier}


def _time_columns(table: Table, flags: Mapping[str, str | None]) -> list[str | None]:
    flag = flags.get("time")
    if flag is not None and not named(table, flag):
        return [choose(table, "time", {"time": part.strip()}) for part in flag.split(",")]
    found = candidates(table, "time", flags.values())
    if flag is None and len(found) <= 1:
        day = named(table, "date") or named(table, "event date")
        clock = found if found and plain(found[0]) in ("time", "eventtime") else []
        if day and clock:
            return [day[0], clock[0]]
        parts = [named(table, part) for part in ("year", "month", "day")]
        if all(parts) and found == clock:
            return [part[0] for part in (*parts, clock) if part]
    return [choose(table, "time", flags)]
