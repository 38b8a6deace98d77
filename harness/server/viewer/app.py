"""The viewer's routes. Its pages hold no script, and every link is relative, so each stays beneath the key."""

from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from harness.errors import HarnessError
from harness.files import printable
from harness.reports.templates import templates
from harness.server.guards import BehindKey, SameOriginOnly
from harness.server.viewer import pages
from harness.server.viewer.catalog import Catalog, require_runs
from harness.tasks.sets import require_set

_Page = Callable[[pages.PageRequest], pages.Values]
_PAGES: dict[str, _Page] = {
    "run": pages.run_page,
    "runs": pages.runs_page,
    "trials": pages.trials_page,
    "task": pages.task_page,
    "trial": pages.trial_page,
    "file": pages.file_page,
}


def viewer(paths: Sequence[Path], key: str, spec: str | None = None) -> ASGIApp:
    """The app, served beneath /KEY/. Raises InputError for a path that holds no run."""
    for path in paths:
        require_runs(path)
    if spec:
        require_set(spec)
    roots = [path.resolve() for path in paths]
    environment = templates("harness.server.viewer")
    environment.globals.update(link=_link)

    def route(path: str, name: str) -> Route:
        def show(request: Request) -> Response:
            asked = pages.PageRequest(Catalog(roots), dict(request.query_params), spec)
            shared = {"page": name, "query": asked.query, "runs": len(asked.catalog.runs)}
            try:
                return HTMLResponse(environment.get_template(f"{name}.html").render(shared | _PAGES[name](asked)))
            except (HarnessError, OSError) as error:
                return HTMLResponse(environment.get_template("problem.html").render(shared, problem=str(error)), 404)

        return Route(path, show)

    def style(request: Request) -> Response:
        return Response(environment.get_template("viewer.css").render(), media_type="text/css")

    routes = [route("/", "run"), *(route(f"/{name}", name) for name in _PAGES), Route("/style.css", style)]
    return SameOriginOnly(BehindKey(Starlette(routes=routes), key))


def _link(page: str, /, **query: object) -> str:
    given = {name: printable(str(value)) for name, value in query.items() if value not in (None, "")}
    return f"{page}?{urlencode(given)}" if given else page
