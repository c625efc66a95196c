"""Checks reasons against the exports, with pandas and none of the product's code. An unknown clause is an error."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd

VERBS = {"viewed": "click", "saved": "bookmark", "applied to": "apply", "were approached for": "recruiter"}
DID = f"(?:you|they) (?P<verb>{'|'.join(VERBS)})"
WHOSE = "(?:your|their)"
VALUE = r"(?:(?P<how>same|similar) (?P<name>[\w ]+?)(?: as| to)?|(?P<flag>remote|marked '[\w ]+'),?)"
# Each is checked by the method of that name.
OF_A_USER = {
    "like": f"like (?P<title>.+), which {DID}",
    "chosen_with": f"chosen by people who chose (?P<title>.+), which {DID}",
    "mentions": f"mentions '(?P<word>.+)', like a job {DID}",
    "seen": f"{DID} it before",
    "as_past": f"{VALUE}(?: like)? a job {DID}",
    "near_past": f"near a job {DID}",
    "profile_mentions": f"{WHOSE} profile mentions '(?P<word>.+)'",
    "keywords": f"shares keywords with {WHOSE} profile",
    "as_profile": f"{VALUE}(?: as in)? {WHOSE} profile",
    "distance": r"(?:(?P<km>[1-9]\d*) km from|near) (?:you|them)",
    "remote": "remote",
    "as_named": f"(?:also )?{VALUE}",
    "fellows": "chosen by people like (?:you|them)",
    "popular": "popular (?P<when>lately|right now)",
    "posted": "(?P<when>newly posted|posted in the last day)",
    "since_visit": "new since your last visit",
    "active": "active lately",
    "fits": "fits their interests",
    "in_area": "interested in this area",
    "general": "a general suggestion",
}
OF_TWO_JOBS = {
    "both_mention": "both mention '(?P<word>.+)'",
    "same_people": "(?P<who>chosen by the same people|someone chose both)",
    "titles": "(?P<how>same|similar) title",
    "close": "close in wording or meaning",
    "both": f"(?:both )?{VALUE}",
    "general": "a general suggestion",
}
POSITIVE = ["click", "bookmark", "apply", "recruiter"]
UNSPACED = "[\u3040-\u30ff\u4e00-\u9fff]"


def folded(text):
    return unicodedata.normalize("NFKC", text).casefold()


def words(text):
    """In a script without spaces, also each pair of characters."""
    return {*re.findall(r"[\w+#]+", folded(text)), *re.findall(f"(?=({UNSPACED}{{2}}))", text)}


def has(row, phrase):
    return any(
        re.search(rf"(?<![^\W_]){re.escape(phrase)}(?![^\W_])", " ".join(folded(own).split())) for own in row.values()
    )


def kilometres(one, other):
    (a, x), (b, y) = (
        np.radians([float(row.get(n) or "nan") for n in ("latitude", "longitude")]) for row in (one, other)
    )
    return 2 * 6371 * np.arcsin(np.sqrt(np.sin((a - b) / 2) ** 2 + np.cos(a) * np.cos(b) * np.sin((x - y) / 2) ** 2))


class FactCheck:
    """`columns` has the column for each name that reasons may use. No clause may rest on one of the `empty` words."""

    def __init__(self, folder, now, columns, empty=()):
        users, items, events = (
            pd.read_csv(folder / f"{name}.csv", dtype=str, keep_default_na=False)
            for name in ("users", "items", "interactions")
        )
        events = events.assign(time=pd.to_datetime(events.created_at, utc=True))
        self.users, self.jobs = users.set_index("user_id").to_dict("index"), items.set_index("item_id").to_dict("index")
        self.past = events.groupby(["user_id", "interaction_type"]).item_id.agg(set).to_dict()
        chosen = events[events.interaction_type.isin(POSITIVE)]
        self.last_choice = chosen.groupby(["item_id", "user_id"]).time.max()
        self.choosers = chosen.groupby("item_id").user_id.agg(set).to_dict()
        self.choices = chosen.groupby("user_id").item_id.agg(set).to_dict()
        self.last_event = events[events.interaction_type != "impression"].groupby("user_id").time.max()
        self.now, self.columns, self.empty, self.kinds = now, columns, set(empty), Counter()

    def check(self, frame):
        """Any list of jobs, candidates or similar jobs, or the parts of its scores. Counts the clauses in `kinds`."""
        for row in frame[frame.reason != ""].itertuples():
            is_similar, self.named = hasattr(row, "similar_item_id"), []
            self.job_id, self.job = row.item_id, self.jobs[row.item_id]
            self.other_id = row.similar_item_id if is_similar else row.user_id
            self.other = (self.jobs if is_similar else self.users).get(self.other_id, {})
            clauses = re.split(r"; (?=[a-z]+ |remote|\d+ km)", re.sub(r"^from \w+: ", "", row.reason))
            assert len(set(clauses)) == len(clauses) <= 2, row
            for clause in clauses:
                patterns = (OF_TWO_JOBS if is_similar else OF_A_USER).items()
                known = [(kind, found) for kind, pattern in patterns if (found := re.fullmatch(pattern, clause))]
                assert known, f"unknown clause {clause!r}"
                kind, found = known[0]
                assert getattr(self, kind)(**found.groupdict()), f"{clause!r} is untrue: {row}"
                self.kinds[kind] += 1

    def earlier(self, verb):
        return {job: self.jobs[job] for job in self.past.get((self.other_id, VERBS[verb]), set()) - {self.job_id}}

    def titled(self, title, verb):
        def fits(own):
            own = " ".join(own.split())
            return own == title or (title.endswith("...") and own.startswith(title[:-3]))

        return {job: row for job, row in self.earlier(verb).items() if fits(row["title"])}

    def share_a_trade(self, one, other):
        """The titles share a word that means something, and is not just the name of a place or an employer of both."""
        names = [words(" ".join(row.get(n, "") for n in ("city", "state"))) for row in (one, other)]
        return (words(one["title"]) & words(other["title"])) - (names[0] & names[1]) - self.empty

    def equal(self, other, how, name, flag):
        if flag:
            column = self.columns[flag.removeprefix("marked ").strip("'")]
            return all(row.get(column, "").lower() in ("1", "true", "yes") for row in (self.job, other))
        if name == "area":
            return kilometres(self.job, other) < 40
        one, two = (folded(row.get(self.columns[name], "")) for row in (self.job, other))
        if name == "city" and self.job.get("state") and other.get("state") and self.job["state"] != other["state"]:
            return False
        return one and two and (one == two if how == "same" else 0.8 * float(two) < float(one) < 1.25 * float(two))

    def like(self, title, verb):
        self.named = [row for row in self.titled(title, verb).values() if self.share_a_trade(self.job, row)]
        return self.named

    def chosen_with(self, title, verb):
        fellows = self.choosers[self.job_id] - {self.other_id}
        return any(len(fellows & self.choosers[job]) > 1 for job in self.titled(title, verb))

    def mentions(self, word, verb):
        return (
            word not in self.empty
            and has(self.job, word)
            and any(has(row, word) for row in self.earlier(verb).values())
        )

    def seen(self, verb):
        return self.job_id in self.past[self.other_id, VERBS[verb]]

    def as_past(self, verb, **value):
        return any(self.equal(row, **value) for row in self.earlier(verb).values())

    def near_past(self, verb):
        return any(kilometres(self.job, row) < 51 for row in self.earlier(verb).values())

    def profile_mentions(self, word):
        return word not in self.empty and has(self.job, word) and has(self.other, word)

    def keywords(self):
        return (words(" ".join(self.job.values())) & words(" ".join(self.other.values()))) - self.empty

    def as_profile(self, **value):
        if value["name"] == "city" and not self.other.get("state"):  # Then only one city may have that name.
            states = {row.get("state") for row in self.jobs.values() if row["city"] == self.job["city"]}
            if len(states - {""}) > 1:
                return False
        return self.equal(self.other, **value)

    def distance(self, km):
        return abs(kilometres(self.job, self.other) - int(km or 0)) < 1.01

    def remote(self):
        return self.job["is_remote"] == "True"

    def as_named(self, **value):
        return any(self.equal(row, **value) for row in self.named)

    def fellows(self):
        alike = set().union(*(self.choosers[job] for job in self.choices[self.other_id] - {self.job_id}))
        return len(alike & self.choosers[self.job_id] - {self.other_id}) > 1

    def popular(self, when):
        return self.within(self.last_choice[self.job_id], 14 if when == "lately" else 1).sum() >= 3

    def posted(self, when):
        return self.within(pd.Timestamp(self.job["created_at"], tz="UTC"), 7 if when == "newly posted" else 1)

    def since_visit(self):
        return pd.Timestamp(self.job["created_at"], tz="UTC") > self.last_event[self.other_id]

    def active(self):
        return self.within(self.last_event[self.other_id], 14)

    def fits(self):
        """The user met this job, or chose one that has a word, a value or choosers in common with it."""
        past = [self.jobs[job] for job in self.choices.get(self.other_id, ())]
        texts = [name for name in ("title", "skills", "description") if name in self.job]
        values = [name for name in self.columns.values() if name not in ("city", "state", "country")]
        return (
            any(words(row[name]) & words(self.job[name]) - self.empty for row in past for name in texts)
            or any(folded(row[name]) == folded(self.job[name]) != "" for row in past for name in values)
            or any(self.equal(row, "similar", n, None) for row in past for n in ("salary", "pay") if n in self.columns)
            or self.fellows()
        )

    def in_area(self):
        past = [self.jobs[job] for job in self.choices[self.other_id]]
        places = [name for name in ("city", "state") if name in self.columns]
        return any(
            kilometres(self.job, row) < 51 or any(self.equal(row, "same", n, None) for n in places) for row in past
        )

    def general(self):
        return True

    def both_mention(self, word):
        return self.profile_mentions(word)

    def same_people(self, who):
        return len(self.choosers[self.job_id] & self.choosers[self.other_id]) >= (1 if "someone" in who else 2)

    def titles(self, how):
        if how == "same":
            return folded(self.job["title"]).split() == folded(self.other["title"]).split()
        return self.share_a_trade(self.job, self.other)

    def close(self):
        """Without embeddings, the two texts must share part of a word."""
        one, other = (folded(" ".join(row.get(n, "") for n in ("title", "skills"))) for row in (self.job, self.other))
        return any(word[at : at + 3] in other for word in one.split() for at in range(len(word) - 2))

    def both(self, **value):
        return self.equal(self.other, **value)

    def within(self, times, days):
        return times >= self.now - pd.Timedelta(days=days, seconds=1)
