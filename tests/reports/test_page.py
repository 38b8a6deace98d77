import pytest
from playwright.sync_api import expect

from harness.workflows.results.report import write_page
from tests.reports.made_up import gated, make_run, markup_run

expect.set_options(timeout=30_000)


@pytest.fixture
def show(browser):
    """Opens a run's page, which must raise no error and ask for no other file."""
    page, events = browser.new_page(offline=True), []
    page.on("pageerror", events.append)
    page.on("console", lambda message: events.append(message.text))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.is_navigation_request() or events.append(request.url))

    def opened(run):
        page.goto(write_page(run.path).as_uri())
        return page

    yield opened
    page.close()
    assert events == []


def test_the_grid_is_filtered(tmp_path, show):
    page = show(make_run(tmp_path, {"a": "PP PF FF PI", "b": "PP PF PP PP"}))
    names = page.locator("#grid tbody th")
    for choice, tasks in {"flaky": "t1", "differ": "t2", "always": "t0", "ungraded": "t3", "failing": "t1 t2"}.items():
        page.get_by_label("Outcome").select_option(choice)
        expect(names).to_have_text(tasks.split())
    page.get_by_label("Repository").select_option("org/b")
    expect(names).to_have_text(["t1"])
    page.get_by_label("Find a task").fill("T2")
    expect(page.locator("#shown")).to_have_text("0 of 4 tasks")


def test_a_cell_leads_to_its_own_patch_tests_and_log(tmp_path, show):
    run = make_run(tmp_path, {"a": "PP PP", "b": "PP -F"}, lambda t: {"folder": f"{t.arm}-{t.instance_id}-{t.trial}"})
    for trial in run.trials:
        (tmp_path / trial.folder).mkdir()
        (tmp_path / trial.folder / "patch.diff").write_text(f"+patch é {trial.folder}\n")
        (tmp_path / trial.folder / "test_output.txt").write_text(f"log {trial.folder}\n")
    page = show(run)
    page.locator("#grid .cell").last.click()
    expect(page.locator("#evidence pre")).to_have_text(["tests/test_a.py::test_one", "+patch é b-t1-2", "log b-t1-2"])
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#evidence")).to_contain_text("has not run")
    page.keyboard.press("Escape")
    expect(page.locator("#trial")).to_be_hidden()


def test_a_task_behind_the_verdict_leads_to_its_failing_trial(tmp_path, show):
    run = make_run(tmp_path, {"a": "PP PF"})
    gated(tmp_path, min_pass_rate=0.9)
    page = show(run)
    expect(page.locator("main > :first-child")).to_contain_text("a missed min_pass_rate")
    page.get_by_role("link", name="t1").click()
    expect(page.locator("#evidence")).to_contain_text("a, trial 2: fixed none")


def test_markup_stays_text_on_the_page(tmp_path, show):
    page = show(markup_run(tmp_path))
    page.locator("#grid .cell").last.click()
    expect(page.locator("#evidence pre")).to_contain_text(["</script></summary><img src=x onerror=alert(1)>"] * 3)
    expect(page.locator("#scores h3")).to_contain_text("<img src=x onerror=alert(1)> | [a](b) **c** @d {{7*7}}")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_a_large_run_fits_every_screen_in_both_schemes(tmp_path, show):
    arms = {"a-long-name-" * 6: "PPPPPFSBEI " * 520, "b": "PPPPPPPPAT " * 520}
    make_run(tmp_path / "iteration-1", {"b": "P"}, set_hash="other")
    page = show(make_run(tmp_path / "iteration-2", arms))
    expect(page.locator("#grid tbody tr")).to_have_count(500)
    page.locator("#more").click()
    expect(page.locator("#grid tbody tr")).to_have_count(520)
    expect(page.locator("#trend circle")).to_have_count(3)
    backgrounds = set()
    for width, scheme in ((360, "dark"), (1400, "light")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= width
        backgrounds.add(page.evaluate("() => getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_many_arms_fit_the_page_and_stand_in_order(tmp_path, show):
    words = {f"a system with a rather long name, number {n}": "P " * n + "B " * (22 - n) for n in range(22)}
    page = show(make_run(tmp_path, words, lambda trial: {"cost": 1, "steps": 9, "unfixed_count": 0}))
    page.set_viewport_size({"width": 1280, "height": 900})
    expect(page.locator("#scores tbody th")).to_have_text(list(words)[::-1])
    assert page.evaluate("document.documentElement.scrollHeight") < 4500
    assert page.evaluate("[...document.querySelectorAll('.scroll')].every(box => box.scrollWidth <= box.clientWidth)")
    expect(page.locator("#grid .fixed_but_broke")).to_have_count(22 * 23 // 2)
    cut = "names => names.filter(name => name.scrollHeight > name.clientHeight).length"
    assert page.locator("#grid thead th + th span").evaluate_all(cut) == 0
