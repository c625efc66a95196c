"""A report without the parts that can show one person."""

import re

# Nothing records who the example users are, and a bar may be the town or the trade of one user.
# Version 0.1 had the second heading.
_PERSONAL = re.compile(
    r'<h3>(Example|Some) users,[^<]*</h3>\s*|<div class="grid example">.*?</div>\s*'
    r"|<figure>\s*<figcaption>Users by [^<]*</figcaption>\s*<table class=\"bars\">.*?</figure>\s*",
    re.DOTALL,
)


def without_people(page: str) -> str:
    return _PERSONAL.sub("", page)
