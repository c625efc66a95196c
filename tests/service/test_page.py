"""The page at `/`, in Chromium, against a real server."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from jobrec.tasks.service import journal
from jobrec.tasks.service.page import MAX_CLICKS
from tests.service.servers import event, publish, serving

SCREENS = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 360, "height": 740}}
on_both_screens = pytest.mark.parametrize("screen", SCREENS)
TOKEN = "open-sesame"

# Tags that no posting's HTML has, so they are not stripped as the rows are read.
MARKUP = '<video src=x onerror="document.title=1">'
ODD_USER, ODD_COLUMN, ODD_COMPANY = f"a/b?c#{MARKUP}", "<i>perk</i>", "<mark>Acme & Sons"
ODD_JOBS = [
    {
        "item_id": f"{number}/{MARKUP}",
        "title": f"{MARKUP} {'W' * (120 + number)}",
        "company": ODD_COMPANY,
        "city": "M" * 90,
        ODD_COLUMN: '<audio src=x onerror="alert(1)">',
    }
    for number in range(4)
]


@pytest.fixture(scope="module")
def api(first_run, tmp_path_factory):
    publish(first_run / "out/current", out := tmp_path_factory.mktemp("page"), "first")
    with serving(out) as api:
        api.add("/jobs", *ODD_JOBS)
        api.add("/events", event(ODD_USER, ODD_JOBS[0]["item_id"]))
        api.add("/users", {"user_id": "gone", "active": False})
        # The first lists compile their kernels, which can outlast the browser's patience.
        api.post("/try/jobs", json={"clicks": [ODD_JOBS[0]["item_id"]]}).raise_for_status()
        api.post("/try/similar", json={"item_id": ODD_JOBS[0]["item_id"]}).raise_for_status()
        yield api


@pytest.fixture(scope="module")
def user(api):
    return next(name for name in api.get("/try/choices").json()["users"] if name != ODD_USER)


@pytest.fixture(scope="module")
def browser():
    if (path := shutil.which("chromium")) is None:
        stop = pytest.fail if os.environ.get("JOBREC_REQUIRE_BROWSER") else pytest.skip
        stop("The page's tests need `chromium` on PATH.")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=path)) as browser:
        yield browser


@pytest.fixture
def screen():
    return "desktop"


@pytest.fixture
def failures():
    """What the browser may log in this test: it reports each failed request."""
    return []


@pytest.fixture
def page(browser, api, screen, failures):
    """The page, loaded. Afterwards it must have logged no error, asked no other host and stayed within the screen."""
    with closing(browser.new_context(viewport=SCREENS[screen])) as context:
        page, errors, urls = context.new_page(), [], []
        page.on("console", lambda message: message.type in ("error", "warning") and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: urls.append(request.url))
        page.goto(api.url)
        expect(page.locator("#jobs .job")).to_have_count(10)
        yield page
        assert [error for error in errors if not any(failure in error for failure in failures)] == []
        assert {urlsplit(url).hostname for url in urls} == {"127.0.0.1"}
        assert page.evaluate("document.documentElement.scrollWidth") <= SCREENS[screen]["width"]


def shown(page, list_id="jobs"):
    """The ids in a list, once no request is under way."""
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    return page.locator(f"#{list_id} .job").evaluate_all("jobs => jobs.map(job => job.dataset.id)")


def type_user(page, user):
    page.get_by_label("Or an id").fill(user)
    page.get_by_role("button", name="Show", exact=True).click()


def add_filter(page, column, **fields):
    page.get_by_label("Filter by").select_option(column)
    for name, text in fields.items():
        page.locator(f"#{name}").fill(text)
    page.get_by_role("button", name="Filter", exact=True).click()


@on_both_screens
def test_a_recent_user_has_the_apis_list_with_its_reasons_and_their_history(page, api, user):
    assert shown(page) == api.job_ids("nobody")
    expect(page.locator("#no-history")).to_contain_text("Nothing yet")
    page.locator("#user").select_option(user)
    assert shown(page) == api.job_ids(user)
    assert page.locator("#jobs .reason").all_text_contents() == [job["reason"] for job in api.jobs(user)]
    live = api.service.replica.live
    past, first = live.postings(live.history(user, 10)["item_id"]), live.postings(shown(page)).iloc[0]
    assert page.locator("#history .title").all_text_contents() == list(past["title"]) != []
    summary = page.locator("#jobs .summary").first.text_content()
    assert summary.startswith(f"{first['company']} · {first['city']}") and summary.endswith((" ago", "just now"))
    expect(page.locator(".badge")).to_have_count(0)


@on_both_screens
def test_opening_a_job_shows_similar_ones_and_marks_what_is_new_in_the_list(page, api):
    before, title = shown(page), page.locator("#jobs .title").last.text_content()
    page.locator("#jobs .job").last.click()
    after = shown(page)
    assert after == list(api.service.replica.live.jobs_for("nobody", events=[(before[-1], "click")])["item_id"])
    marked = page.locator("#jobs .job:has(.badge)").evaluate_all("jobs => jobs.map(job => job.dataset.id)")
    assert marked == [job for job in after if job not in before] != []
    similar = api.items(f"/jobs/{quote(before[-1], safe='')}/similar", count=5)
    assert shown(page, "similar") == [job["similar_item_id"] for job in similar] != []
    expect(page.locator("#posting-title")).to_have_text(title)
    expect(page.locator("#posting-title")).to_be_in_viewport()

    second = page.locator("#similar .title").first.text_content()
    page.locator("#similar .job").first.click()
    page.locator("#jobs .job").last.dispatch_event("click", {"detail": 2})  # The second half of a double click.
    assert shown(page)
    expect(page.locator("#history .title")).to_have_text([second, title])

    add_filter(page, "city", value="Berlin")
    page.get_by_role("button", name="Start over").click()
    assert shown(page) == before
    expect(page.locator("#history li, #filters li, .badge")).to_have_count(0)
    expect(page.locator("#opened-job")).to_be_hidden()


@on_both_screens
def test_filters_add_up_and_can_be_removed(page, api):
    everything, where = shown(page), {"where.city": "Berlin"}
    add_filter(page, "city", value="Berlin")
    assert shown(page) == api.job_ids("nobody", **where) != everything
    add_filter(page, "salary", min="0", max="50000")
    expect(page.locator("#filters li")).to_have_text(["city: Berlin", "salary: from 0 to 50000"])
    assert shown(page)
    for summary in page.locator("#jobs .summary").all_text_contents():
        assert "Berlin" in summary and float(summary.split("salary ")[1].split()[0]) <= 50000
    add_filter(page, "created_at", max="1999-01-01")
    expect(page.locator("#no-jobs")).to_contain_text("matches the filters")
    for _ in range(3):
        page.get_by_role("button", name="Remove the filter").first.click()
    assert shown(page) == everything


@on_both_screens
def test_markup_stays_text_and_long_words_wrap(page, screen):
    type_user(page, ODD_USER)
    expect(page.locator("#list-title")).to_have_text(f"Jobs for user {ODD_USER}")
    expect(page.locator("#history .title")).to_contain_text([MARKUP])
    add_filter(page, ODD_COLUMN, value=ODD_JOBS[0][ODD_COLUMN])
    add_filter(page, "city", value=ODD_JOBS[0]["city"])
    assert set(shown(page)) <= {job["item_id"] for job in ODD_JOBS}
    expect(page.locator("#jobs .summary").first).to_contain_text(ODD_COMPANY)
    page.locator("#jobs .job").first.click()
    expect(page.locator("#similar .title").first).to_contain_text(MARKUP)
    for text in (MARKUP, ODD_COLUMN, ODD_JOBS[0][ODD_COLUMN]):
        expect(page.locator("#posting-columns")).to_contain_text(text)
    expect(page.locator("body :is(video, mark, i, audio)")).to_have_count(0)
    overflowing = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.outerHTML)"
    assert page.locator("main :is(li, button, h2, h3, dd, dt)").evaluate_all(overflowing) == []


@on_both_screens
def test_the_keyboard_is_enough(page, api, user):
    for key in (*["Tab"] * 3, *user, "Enter"):  # Past Start over and the recent users.
        page.keyboard.press(key)
    listed = shown(page)
    assert listed == api.job_ids(user)
    for key in (*["Tab"] * 5, "Enter"):  # Past Show and the filter's three controls.
        page.keyboard.press(key)
    expect(page.locator("#posting-columns dd").first).to_have_text(listed[0])
    expect(page.locator("#opened-title")).to_be_focused()
    assert shown(page, "similar")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#list-title")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("#jobs .job").first).to_be_focused()


def test_clicks_change_neither_the_journal_nor_anyones_list(page, api, user):
    def everything():
        with closing(sqlite3.connect(api.service.out / journal.JOURNAL)) as database:
            rows = list(database.iterdump())
        lists = [api.jobs(name, count=100) for name in (user, "nobody")]
        return rows, lists, dict(api.service.replica.live.sizes)

    before = everything()
    for name in ("", user):
        page.locator("#user").select_option(name)
        for _ in range(3):
            assert shown(page)
            page.locator("#jobs .job").last.click()
        expect(page.locator("#history .local")).to_have_count(3)
    assert everything() == before


def test_a_late_answer_does_not_replace_a_newer_one(page):
    held = []
    page.route("**/try/jobs", lambda route: held.append(route), times=1)
    page.route("**/try/similar", lambda route: held.append(route), times=1)
    page.locator("#jobs .job").first.click()
    while len(held) < 2:
        page.wait_for_timeout(10)
    add_filter(page, "city", value="Berlin")
    newest = shown(page), shown(page, "similar")
    for route in held:
        route.fulfill(json={"jobs": [], "history": []})
    page.wait_for_timeout(300)
    assert (shown(page), shown(page, "similar")) == newest and all(newest)


@on_both_screens
def test_empty_lists_and_errors_are_put_in_words(page, failures):
    failures += ["422", "ERR_CONNECTION_REFUSED"]
    type_user(page, "gone")
    expect(page.locator("#no-jobs")).to_contain_text("blocked or inactive")
    type_user(page, "never seen")
    expect(page.locator("#no-history")).to_contain_text("no events")
    add_filter(page, "salary", min="9", max="1")
    expect(page.locator("#error")).to_contain_text("`min` is above `max`")
    assert shown(page) == []

    page.route("**/try/jobs", lambda route: route.abort("connectionrefused"), times=1)
    page.get_by_role("button", name="Remove the filter").click()
    expect(page.locator("#error")).to_contain_text("cannot be reached")
    page.get_by_role("button", name="Try again").click()
    assert len(shown(page)) == 10
    expect(page.locator("#error")).to_be_hidden()


@on_both_screens
def test_the_token_is_asked_for_and_kept_in_memory_only(page, out, failures):
    failures.append("401")
    with serving(out, TOKEN) as guarded:
        page.goto(guarded.url)
        for token, text in (("wrong", "needs its token"), (TOKEN, "refused that token")):
            expect(page.locator("#token-form")).to_contain_text(text)
            expect(page.get_by_label("Token")).to_be_focused()
            page.keyboard.type(f"{token}\n")
        page.locator("#jobs .job").first.click()
        assert shown(page, "similar")
        kept = [page.url, page.context.storage_state(), page.evaluate("({...sessionStorage})")]
        assert TOKEN not in json.dumps([*kept, page.locator("#token").input_value()])
        page.reload()
        expect(page.locator("#token-form")).to_contain_text("needs its token")
        assert guarded.post("/try/jobs", json={}).status_code == 401


def test_the_browser_refuses_inline_scripts_and_markup_from_text(page, failures):
    failures += ["TrustedHTML", "Content Security Policy"]
    assert page.evaluate("() => { try { document.body.innerHTML = '<b>' } catch { return 'refused' } }") == "refused"
    page.route("**/static/page.js", lambda route: route.fulfill(body="", content_type="text/javascript"))
    page.route(page.url, lambda route: route.fulfill(response=route.fetch(), body="<script>self.ran = true</script>"))
    page.reload()
    assert page.evaluate("self.ran") is None


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("jobs", "{", 422, "JSON"),
        ("jobs", "[]", 422, "body"),
        ("jobs", '{"user": "ann"}', 422, "body.user"),
        ("jobs", '{"user_id": NaN}', 422, "user_id"),
        ("jobs", r'{"user_id": "\ud800"}', 422, "user_id"),
        ("jobs", r'{"where": {"\ud800": "x"}}', 422, "where"),
        ("jobs", '{"clicks": [null]}', 422, "clicks.0"),
        ("jobs", json.dumps({"clicks": ["1"] * (MAX_CLICKS + 1)}), 422, f"at most {MAX_CLICKS}"),
        ("jobs", '{"where": {"ciyt": "Berlin"}}', 422, "city"),
        ("jobs", '{"where": {"salary": {"min": Infinity}}}', 422, "salary"),
        ("jobs", '{"where": {"salary": {}}}', 422, "salary"),
        ("similar", "{}", 422, "item_id"),
        ("similar", '{"item_id": "no such job"}', 404, "no such job"),
    ],
)
def test_bad_input_is_refused_with_its_cause(api, route, body, status, cause):
    response = api.post(f"/try/{route}", data=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status and cause in response.json()["detail"]


def test_a_click_on_a_posting_that_a_new_release_lacks_is_shown_by_its_id(api):
    answer = api.post("/try/jobs", json={"clicks": ["withdrawn"]}).json()
    assert len(answer["jobs"]) == 10 and "withdrawn" in answer["history"][0]["job"]["title"]
