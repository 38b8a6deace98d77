"""A set's row as a Task, and back."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness.errors import InputError, first_problem
from harness.tasks.derive import derive
from harness.tasks.facts import facts
from harness.tasks.recipe import recipe_from_row
from harness.tasks.refuse import refuse_other_sets, refuse_ungradable
from harness.tasks.row import Row
from harness.tasks.task import Task


def task_from_row(row: Mapping[str, Any], folder: Path) -> Task:
    """Relative paths in the row start at `folder`. An InputError names the cause; the caller adds the place."""
    try:
        refuse_other_sets(row)
        given = _with_fail_to_pass(Row.model_validate(row))
        recipe = recipe_from_row(row, folder)
        plan = derive(given, has_recipe=recipe is not None)
        refuse_ungradable(given, plan.log_parser)
        if not plan.image and recipe is None:
            raise InputError("no image: add `image`, or a recipe to build one from (`environment` or `dockerfile`)")
        task = Task(
            **given.model_dump(include=_AS_GIVEN),
            **vars(plan),
            recipe=recipe,
            needs_network=given.needs_network,
        )
        return task.reaching([*given.network_hosts, *facts().hosts(given.repo, given.instance_id)])
    except ValidationError as error:
        raise InputError(first_problem(error).replace("Value error, ", "")) from error


def _with_fail_to_pass(row: Row) -> Row:
    if row.fail_to_pass:
        return row
    if row.pass_to_pass and facts().task(row.instance_id).all_fail_before:
        return row.model_copy(update={"fail_to_pass": row.pass_to_pass, "pass_to_pass": ()})
    raise InputError("FAIL_TO_PASS is empty, so a patch that fixes nothing would resolve the task")


_AS_GIVEN = {
    "instance_id", "repo", "version", "base_commit", "problem_statement", "difficulty", "patch", "test_patch",
    "fail_to_pass", "pass_to_pass", "junit_xml", "eval_type",
}  # fmt: skip
_OWN = {"difficulty", "junit_xml", "workdir", "needs_network", "network_hosts"}


def row_from_task(task: Task) -> dict[str, Any]:
    """A row in the current schema, ready for `json.dumps`. Our own columns appear only where they say something."""
    own = task.model_dump(mode="json", include=_OWN, exclude_defaults=True)
    row = task.model_dump(exclude={*_OWN, "recipe"})
    row["FAIL_TO_PASS"], row["PASS_TO_PASS"] = list(row.pop("fail_to_pass")), list(row.pop("pass_to_pass"))
    if task.recipe and task.recipe.dockerfile:
        own["dockerfile"] = str(task.recipe.dockerfile)
    return row | own
