"""The level that stands for all of a column's rare categories, whose names are not stored."""

from collections.abc import Collection

from suffice.data.cells import GAPS, SURE_GAPS, is_number

RARE_LEVEL = ""  # an empty cell is a missing value, so no real category has this name
NAME_ONLY = (RARE_LEVEL,)  # the categories of a text column of which only the name is stored


def get_named_categories(categories: Collection[str]) -> tuple[str, ...]:
    return tuple(category for category in categories if category != RARE_LEVEL)


def is_name_only(categories: Collection[str]) -> bool:
    return len(categories) == 1 and RARE_LEVEL in categories


def get_missing_tokens(categories: Collection[str]) -> frozenset[str]:
    """Return the texts that mean a missing value unless they are among `categories`."""
    # With no names stored, "None" or "NA" may be a real category, and an audit must log it.
    return SURE_GAPS if is_name_only(categories) else GAPS


def create_rare_placeholder(categories: Collection[str]) -> str:
    """Return a text for the rare level that is not in `categories`. It is a number if they all are."""
    named = get_named_categories(categories)
    candidates = (
        map(str, range(-1, -len(named) - 2, -1))
        if all(map(is_number, named))
        else ("(rare)" + "*" * count for count in range(len(named) + 1))
    )
    return next(text for text in candidates if text not in named)
