"""The layouts of other systems' exports. `jobrec init` writes their settings down; a run never applies one."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from jobrec.pipeline.names import EventName, Table


@dataclass(frozen=True)
class KnownExport:
    name: str
    signature: frozenset[str]  # Columns of its events, exactly as it writes them.
    columns: Mapping[Table, Mapping[str, tuple[str, ...]]]  # For our column, theirs, the best first.
    events: Mapping[str, EventName | Literal["ignore"]] = field(default_factory=dict)
    postings: tuple[str, ...] = ()  # Columns of its events that describe the posting.
    unused: str = "^$"  # A pattern for the names of files that are of no use.

    def is_unused(self, name: str) -> bool:
        return bool(re.match(self.unused, name))


KNOWN_EXPORTS = (
    KnownExport(
        "Google Analytics 4's BigQuery export",
        frozenset({"event_name", "event_timestamp", "user_pseudo_id"}),
        {
            "interactions": {
                "user_id": ("user_id", "user_pseudo_id"),  # The first is blank for a visitor who has not signed in.
                "item_id": ("items.item_id", "item_id"),
                "created_at": ("event_timestamp",),
            },
            "items": {"title": ("items.item_name", "item_name"), "company": ("items.item_brand", "item_brand")},
        },
        events={
            "view_item_list": "impression",
            **dict.fromkeys(("view_item", "select_item"), "click"),
            **dict.fromkeys(("add_to_wishlist", "add_to_cart"), "bookmark"),
            **dict.fromkeys(("generate_lead", "purchase"), "apply"),
            **dict.fromkeys(("view_cart", "remove_from_cart", "begin_checkout"), "ignore"),
        },
        postings=("item_name", "item_brand", "item_variant", "item_category", *(f"item_category{n}" for n in "2345")),
    ),
    KnownExport(
        "Amazon Personalize's data sets",
        frozenset({"USER_ID", "ITEM_ID", "TIMESTAMP"}),
        {"interactions": {"created_at": ("TIMESTAMP",)}, "items": {"created_at": ("CREATION_TIMESTAMP",)}},
        events={"watch": "click", "purchase": "apply"},
    ),
    KnownExport(
        "MovieLens",
        frozenset({"userId", "movieId", "rating", "timestamp"}),
        {"interactions": {"item_id": ("movieId",), "created_at": ("timestamp",)}, "items": {"item_id": ("movieId",)}},
        # Users add tags over time, and the genome is computed from all ratings: both would show a fold its future.
        unused="^(tags?|links?|genome.*)$",
    ),
)


def known_export(header: Collection[str]) -> KnownExport | None:
    return next((known for known in KNOWN_EXPORTS if known.signature <= set(header)), None)
