"""Our parsers, under the names that the sets' rows use (without `parse_log_`)."""

from harness.grading.parsers import python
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
}
