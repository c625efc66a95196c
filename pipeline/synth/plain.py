"""A plain export: comma-separated, with words for codes and ISO text for times."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

from jobrec.pipeline.names import Event, Progress
from jobrec.pipeline.numeric.blocks import blocks
from jobrec.pipeline.synth.descriptions import Descriptions
from jobrec.pipeline.synth.features import Stated, stated_jobs, stated_users
from jobrec.pipeline.synth.log import SimulatedEvents
from jobrec.pipeline.synth.sampling import Array, confuse, list_owners
from jobrec.pipeline.synth.tables import Columns, join_sets, look_up, spell_missing, text, write_table
from jobrec.pipeline.synth.words import LEVELS, PLACES, TRADES
from jobrec.pipeline.synth.world import SimulatedBoard

LIST_SEPARATOR = "|"
JOBS_PER_COMPANY = 20
DESCRIBED_BYTES = 8 << 20  # At a time.
SKILLS = sorted({skill for _, _, skills in TRADES for skill in skills.split()})


def write_plain(folder: Path, log: SimulatedEvents, progress: Progress, description_bytes: int = 0) -> dict[str, int]:
    files = {
        "users.csv": _users(log.rng, log.board),
        "items.csv": _items(log.rng, log.board, description_bytes),
        "interactions.csv": _events(log, progress),
    }
    return {name: write_table(folder / name, chunks, ",") for name, chunks in files.items()}


def _occupation_name(occupation: int) -> str:
    """On a board with more occupations than names, several share one."""
    variant, trade = divmod(occupation, len(TRADES))
    specialities, roles, _ = (words.split() for words in TRADES[trade])
    return f"{specialities[variant % len(specialities)]} {roles[variant % len(roles)]}"


def _occupation_skills(occupation: int) -> list[int]:
    variant, trade = divmod(occupation, len(TRADES))
    skills = TRADES[trade][2].split()
    return [SKILLS.index(skills[(2 * variant + step) % len(skills)]) for step in range(4)]


def _skill_lists(rng: Generator, board: SimulatedBoard, stated: Stated) -> Any:
    skills = np.array([_occupation_skills(occupation) for occupation in range(board.occupations)])
    owners = list_owners(rng, stated.count, 4)
    entries = skills[stated.occupation[owners], rng.integers(skills.shape[1], size=len(owners))]
    return join_sets(owners, confuse(rng, entries, 0.2), pa.array(SKILLS), LIST_SEPARATOR)


def _place_and_level(stated: Stated) -> Columns:
    return {
        "city": look_up((place.city for place in PLACES), stated.place),
        "country": look_up((place.country.replace("non_dach", "nl").upper() for place in PLACES), stated.place),
        "career_level": look_up(LEVELS, stated.level),
        "latitude": stated.latitude,
        "longitude": stated.longitude,
    }


def _iso(times: Array) -> Any:
    return pc.replace_substring(text(times.astype("datetime64[s]")), " ", "T")


def _users(rng: Generator, board: SimulatedBoard) -> Iterator[Columns]:
    stated = stated_users(rng, board.people, board.users)
    names, name_of = np.unique([_occupation_name(number) for number in range(board.occupations)], return_inverse=True)
    owners = list_owners(rng, stated.count, 2)
    roles = join_sets(owners, confuse(rng, name_of[stated.occupation[owners]], 0.35), names, LIST_SEPARATOR)
    yield {
        "user_id": stated.id,
        "roles": spell_missing(roles, rng.random(stated.count) < 0.08, ""),
        "skills": spell_missing(_skill_lists(rng, board, stated), rng.random(stated.count) < 0.3, ""),
        **_place_and_level(stated),
    }


def _items(rng: Generator, board: SimulatedBoard, description_bytes: int) -> Iterator[Columns]:
    stated = stated_jobs(rng, board.jobs)
    titles = (form.format(_occupation_name(number)) for number in range(board.occupations) for form in LEVELS.values())
    # A company hires mostly in one trade.
    companies_per_trade = stated.count // JOBS_PER_COMPANY // len(TRADES)
    trade = confuse(rng, stated.occupation % len(TRADES), 0.3)
    company = 1 + trade + len(TRADES) * (companies_per_trade * rng.random(stated.count) ** 2).astype(np.int64)
    salary = 500 * np.round((50 + 28 * stated.level) * rng.lognormal(0, 0.15, stated.count)).astype(np.int64)
    columns = {
        "item_id": stated.id,
        "title": look_up(titles, stated.occupation * len(LEVELS) + stated.level),
        "skills": _skill_lists(rng, board, stated),
        "company": pc.binary_join_element_wise("Company", text(company), " "),
        **_place_and_level(stated),
        "salary": spell_missing(salary, rng.random(stated.count) < 0.2, ""),
        "created_at": _iso(board.jobs.posted_at),
        "closes_at": _iso(board.jobs.closes_at),
    }
    if not description_bytes:
        yield columns
        return
    jargon = [
        [*_occupation_name(number).lower().split(), *(SKILLS[skill] for skill in _occupation_skills(number))]
        for number in range(board.occupations)
    ]
    # A generator of their own, so that every other column and file is the same as without them.
    descriptions = Descriptions(rng.spawn(1)[0], jargon, description_bytes)
    for rows in blocks(stated.count, DESCRIBED_BYTES // description_bytes):
        block = {name: values[rows] for name, values in columns.items()}
        yield block | {"description": descriptions.of(stated.occupation[rows], company[rows])}


def _events(log: SimulatedEvents, progress: Progress) -> Iterator[Columns]:
    days, reaction_days = log.board.shape.logged_days, log.board.day_of(log.reactions.time)
    for day in days:
        events, types = log.with_reactions(log.impressions(day), np.flatnonzero(reaction_days == day))
        order = np.argsort(events.time, kind="stable")
        yield log.columns(events.take(order), types[order]) | {
            "interaction_type": look_up((event.name for event in Event), types[order]),
            "created_at": _iso(events.time[order]),
        }
        progress((day + 1) / len(days))
