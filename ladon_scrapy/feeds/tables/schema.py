"""Makes a table's columns fit the rows that are to be loaded. Only Ladon's own are changed."""

import re
from collections.abc import Collection
from decimal import Decimal

from ladon_scrapy.feeds.columns import EXTRA, MAX_DIGITS, Column, Kind, is_clean, substitute_name
from ladon_scrapy.feeds.tables.dialect import ID, PARENT, SEQ, Declared, Dialect, Target, quote

OWN_NAMES = (ID, SEQ, PARENT, EXTRA)
_SCALE = re.compile(r",(\d+)\)")


def fit(
    dialect: Dialect,
    declared: dict[str, Declared],
    columns: dict[str, Column],
    *,
    keeps_rows: bool,
) -> dict[str, Target]:
    """Create the table, or add and widen columns. Returns the column of each field."""
    names = _column_names(dialect, declared, columns.keys())
    new_types = {}
    targets = {}
    for field, column in columns.items():
        name = names[field]
        old = declared.get(name)
        if old is None:
            new_types[name] = dialect.type_of(column)
            targets[field] = Target(name, new_types[name], column)
        elif old.is_ours:
            targets[field] = Target(name, _widen(dialect, name, old, column, keeps_rows), column)
        else:
            targets[field] = Target(name, old.type, None)
    if not declared:
        dialect.create(new_types or {EXTRA: dialect.types[Kind.JSON]})
    else:
        for name, new_type in new_types.items():
            dialect.add_column(name, new_type)
    return targets


def _column_names(
    dialect: Dialect, declared: dict[str, Declared], fields: Collection[str]
) -> dict[str, str]:
    """A field's own name where the database allows it, and otherwise one made from it.

    A column of the user's is also found where its name was typed in another case.
    """
    fold = str.lower if dialect.ignores_case else str
    taken = set(map(fold, (*declared, *OWN_NAMES, *dialect.reserved_names, "")))
    names = {field: field for field in fields if field in declared or field in OWN_NAMES}
    users = {
        name.lower(): name
        for name, column in declared.items()
        if not (column.was_ours or name in fields or name in OWN_NAMES)
    }
    used = set(fields)
    for field in sorted(set(fields) - names.keys(), reverse=True):  # lower case first
        substitute = substitute_name(field, used, dialect.max_name_bytes)
        is_allowed = is_clean(field) and len(field.encode()) <= dialect.max_name_bytes
        if substitute in declared:
            name = substitute
        elif field.lower() in users:
            name = users.pop(field.lower())
        else:
            name = field if is_allowed and fold(field) not in taken else substitute
        names[field] = name
        used.add(name)
        taken.add(fold(name))
    return names


def _widen(dialect: Dialect, name: str, old: Declared, column: Column, keeps_rows: bool) -> str:
    """Make ``column`` and the table's column cover the old values and the new. Returns the type."""
    old_kind = dialect.kind_of(old.type)
    if column.kind is Kind.NULL or _holds(old, old_kind, column):
        return old.type
    quoted = quote(name)
    keeps_values = dialect.is_in_use(name) or (
        keeps_rows and dialect.has_rows(f"{quoted} IS NOT NULL")
    )
    if keeps_values:
        if old_kind in (Kind.INT, Kind.DECIMAL):
            extremes = dialect.rows(f"SELECT min({quoted}), max({quoted}) FROM {dialect.table}")[0]
            column.add([value for value in extremes if type(value) in (int, Decimal)])
        column.kinds.add(old_kind)
        if _holds(old, old_kind, column):
            return old.type
    new_type = dialect.type_of(column)
    if not keeps_values:
        value = "NULL"
    elif column.kind is Kind.TEXT and old_kind in dialect.to_text:
        value = dialect.to_text[old_kind].format(quoted)
    else:
        value = f"CAST({quoted} AS {new_type})"
    try:
        dialect.retype(name, old.retyped(new_type), value)
    except OSError, MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"its column {name} must become {new_type}: {error}") from error
    return new_type


def _holds(old: Declared, old_kind: Kind, column: Column) -> bool:
    if column.kind is not old_kind:
        return False
    scale = _SCALE.search(old.type)
    if scale is None:
        return True
    return column.scale <= int(scale[1]) and column.digits + int(scale[1]) <= MAX_DIGITS
