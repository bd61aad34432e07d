"""What the columns of a log and the fields of a record are usually called."""

import re
from collections.abc import Collection, Iterable

# For each role, its names in tiers. A later tier counts only when no column has a name of an earlier one.
# A * stands for any beginning, as in Snowplow's domain_sessionid.
USUAL_NAMES = {
    "session": ["session usersession sess sessionkey sessionuuid gasession", "visit sid", "*sessionid"],
    "visitor": [
        "visitor user customer client userpseudo anonymous",
        "cookie uid distinctid deviceid",
        "*visitorid *userid",
    ],
    "item": [
        "item product sku article itemsku productsku",
        "aid asin stockcode productcode itemcode items products itemids productids skus movie track",
        "nextitem targetitem",
    ],
    "history": ["itemidlist itemlist itemseq itemsequence previtems previousitems history itemhistory histitemid"],
    "time": [
        "timestamp time ts datetime eventtime eventtimestamp eventts clicktime unixtime epoch timestampms timestamputc",
        "createdat occurredat clickedat viewedat eventat",
    ],
    "day": ["date eventdate", "dt"],
    "position": ["position pos sequence seq step timeframe clickorder hitnumber sequencenumber eventindex", "order"],
    "event": ["eventtype eventname actiontype behaviortype behaviourtype interactiontype", "event action", "type"],
    "category": [
        "category categories categoryname itemcategory productcategory maincategory",
        "categorycode categoryid cat",
    ],
    "description": ["brand itembrand manufacturer price itemprice unitprice title itemname productname producttitle"],
    "available": ["available isavailable availability instock isinstock stockstatus active isactive"],
    "stock": ["stock stockcount stocklevel stockquantity stockqty inventory quantity qty onhand"],
    "sold_out": ["soldout outofstock unavailable discontinued"],
    "blocked": ["blocked block isblocked blocklist blocklisted blacklisted banned excluded"],
    "allowed": ["allowed allow isallowed allowlist allowlisted whitelisted"],
}
# These names may end in "id". `event_id` numbers the rows and `order_id` the purchases, so no others may.
_ID_ROLES = ("session", "visitor", "item")
_TIERS = {
    role: [
        re.compile(f"(?:{'|'.join(tier.replace('*', '.*').split())}){'(?:id)?' if role in _ID_ROLES else ''}")
        for tier in tiers
    ]
    for role, tiers in USUAL_NAMES.items()
}
_LONGEST_NAME = 200
# The names in the docs' records, and in the files that `recokit split` writes.
STANDARD_NAMES = {"session": "session_id", "item": "item_id", "time": "timestamp", "event": "event_type"}
UNUSED = "none"  # in place of a name: no column plays that role


def plain(name: str) -> str:
    """'Session ID' and RecBole's 'session_id:token' are both 'sessionid'."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().casefold())


def _spellings(column: str) -> set[str]:
    """'Time (UTC)', 'page 1 (main category)' and 'events.ts' each hold a usual name."""
    if len(column) > _LONGEST_NAME:
        return set()
    return {plain(name) for name in (column, *re.split(r"[(\[]", column), column.rpartition(".")[2])}


def all_usual(columns: Iterable[str], role: str) -> list[str]:
    """The columns that have any usual name of this role."""
    return [column for column in columns if any(any(map(tier.fullmatch, _spellings(column))) for tier in _TIERS[role])]


def usual(columns: Iterable[str], role: str) -> list[str]:
    """The columns that have the likeliest names of this role."""
    named = all_usual(columns, role)
    for tier in _TIERS[role]:
        if found := [column for column in named if any(map(tier.fullmatch, _spellings(column)))]:
            # `product` beside `product_id` is the product's name.
            names = set(map(plain, found))
            return [column for column in found if plain(column) + "id" not in names]
    return []


_ANY_NAME = re.compile("|".join(tier.pattern for tiers in _TIERS.values() for tier in tiers))


def recognised(names: Iterable[str], flagged: Iterable[str] = ()) -> int:
    """How many different column names are among these. The header is the row that has most."""
    given = set(map(plain, flagged)) - {""}
    return sum(any(each in given or _ANY_NAME.fullmatch(each) for each in _spellings(name)) for name in set(names))


def named(columns: Collection[str], name: str) -> list[str]:
    """The columns called `name`, whatever the case or spacing."""
    return [name] if name in columns else [column for column in columns if plain(column) == plain(name)]


def spread_over(columns: Collection[str], name: str) -> list[str]:
    """The column called `name`, or those that it joins, as "date,time" does. Empty unless all of them are there."""
    parts = [named(columns, name)] if named(columns, name) else [named(columns, part) for part in name.split(",")]
    return [part[0] for part in parts] if all(len(part) == 1 for part in parts) else []


def listing(columns: Iterable[str]) -> str:
    return ", ".join(repr(column[:40]) for column in columns)
