"""Our parsers, under the names that the sets' rows use (without `parse_log_`)."""

from harness.grading.parsers import many_lines, one_line, python
from harness.grading.parsers.outcome import Parser

BUILT_IN: dict[str, Parser] = {
    **dict.fromkeys(
        ["pytest", "astroid", "flask", "marshmallow", "pvlib", "pyvista", "sqlfluff", "xarray"], python.pytest
    ),
    **dict.fromkeys(["pytest_options", "pydicom", "pylint", "requests"], python.pytest_options),
    **dict.fromkeys(["pytest_v2", "astropy", "scikit", "sphinx"], python.pytest_v2),
    "django": python.django,
    "matplotlib": python.matplotlib,
    "seaborn": python.seaborn,
    "sympy": python.sympy,
    "ant": one_line.ant,
    "cargo": one_line.cargo,
    "cucumber": one_line.cucumber,
    "doctest": many_lines.doctest,
    "googletest": one_line.googletest,
    "gotest": one_line.gotest,
    "gradle_custom": many_lines.gradle,
    "immutable_js": one_line.immutable_js,
    "jekyll": one_line.jekyll,
    "jest": one_line.jest,
    "jest_json": one_line.jest_json,
    "jq": one_line.automake,
    "karma": many_lines.karma,
    "maven": many_lines.maven,
    "micropython_test": one_line.micropython,
    "minitest": one_line.minitest,
    "phpunit": many_lines.phpunit,
    "redis": one_line.redis,
    "rspec_transformed_json": one_line.rspec,
    "ruby_unit": one_line.test_unit,
    "tap": one_line.tap,
    "vitest": one_line.vitest,
}
