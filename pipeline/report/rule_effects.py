"""Each rule in words, with what it does to these exports. One that excludes nothing or all is a mistake."""

import numpy as np

from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.rules.availability import Availability
from jobrec.pipeline.rules.matching import Match
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.rules.rulebook import Rules
from jobrec.pipeline.rules.variety import repost_keys
from jobrec.pipeline.settings.rules import RuleSettings


def rule_effects(
    rules: Rules, settings: RuleSettings, dataset: Dataset, timeline: Timeline, availability: Availability
) -> list[tuple[str, str]]:
    obstacles, book = availability.obstacles(timeline.as_of), rules.book
    closed = obstacles["closed"]
    found = [("No closed posting", f"Closed: {closed.sum():,} of {len(closed):,} postings.")]
    if scheduled := obstacles["not up yet"].sum():
        found.append(("No posting before its publication date", f"Scheduled: {scheduled:,}."))
    for words, active in (("posting", dataset.active), ("user", dataset.active_users)):
        if active is not None:
            found.append((f"No inactive or withdrawn {words}", f"Excluded: {(~active).sum():,} of {len(active):,}."))
    if settings.exclude:
        found.append(("No pair with an earlier event of these types", ", ".join(settings.exclude)))
    if rules.max_age_days is not None:
        old = ~closed & obstacles["too old"]
        found.append(
            (f"No posting older than {rules.max_age_days:g} days", f"Further postings excluded: {old.sum():,}.")
        )
    start = timeline.log_end - timeline.horizon
    users, jobs = dataset.by_user.since(start).matrix().nonzero()
    # A learned value must not come from the very events that the rule is tried on.
    user_points = rules.given_events(rules.users, dataset.by_user.before(start)).points
    nothing = Sparse((dataset.by_job.width, dataset.by_user.width), dtype=np.float32)
    for match, axes in book.axes():
        alone = PairFilter.of(nothing, user_points[:, axes], rules.jobs.points[:, axes], match.limits)
        lacking = [np.mean(~np.isfinite(points[:, 0])) for points in (alone.query_points, alone.pool_points)]
        effect = (
            f"It excludes {alone.excludes(users, jobs).sum():,} of the {len(users):,} pairs of a user and a job "
            f"that had a positive event in the last {timeline.horizon / DAY:g} days. "
            f"{lacking[0]:.1%} of users and {lacking[1]:.1%} of postings have no value, and their pairs are "
        )
        found.append((_in_words(match), effect + ("excluded." if match.missing == "bar" else "allowed.")))
    for side, words, attributes in (("users", "users", rules.users), ("items", "postings", rules.jobs)):
        if columns := getattr(settings.block, side):
            found.append((f"Blocked {words}, by {', '.join(columns)}", f"Matched: {attributes.blocked.sum():,}."))
    if book.pairs.nnz:
        known = book.pair_filter(rules.users, rules.jobs, nothing).pairs.nnz
        found.append(("Blocked pairs", f"With a known user and job: {known:,} of {book.pairs.nnz:,}."))
    return found + _variety(rules, availability.is_open(timeline.as_of))


def _variety(rules: Rules, is_open: Array) -> list[tuple[str, str]]:
    variety, groups, found = rules.book.variety, rules.jobs.groups[is_open], []
    if variety.same_job:
        sizes = _group_sizes(repost_keys(groups))
        effect = f"Reposts of another open posting: {(sizes - 1).sum():,} of {len(groups):,}."
        found.append((f"Postings with the same {', '.join(variety.same_job)} are one job", effect))
    for column, most in variety.per_ten.items():
        sizes = _group_sizes(groups[:, 1 + variety.columns.index(column)])
        effect = f"Values with more open postings than that: {(sizes > most).sum():,} of {len(sizes):,}."
        found.append((f"At most {most} in any ten jobs with the same {column}, while others are eligible", effect))
    return found


def _group_sizes(keys: Array) -> Array:
    return np.unique(keys[~np.isnan(keys)], return_counts=True)[1]


def _in_words(match: Match) -> str:
    of_user, of_job = (" and ".join(columns) for columns in match.columns.values())
    relation = "equal to" if match.within is None else f"within {match.within:g} of"
    relation = relation if match.within_km is None else f"within {match.within_km:g} km of"
    learned = ", or if they have none, that of the jobs they looked at most" if match.learned else ""
    remote = ". Remote jobs always pass" if match.remote else ""
    return f"The posting's {of_job} {relation} the user's {of_user}{learned}{remote}"
