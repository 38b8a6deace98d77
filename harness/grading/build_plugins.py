"""Whether a project's build uses a tool that may make files out of plain modules."""

import configparser
import re
import tomllib

# They compile only what a build script names, or make nothing but the version's file.
_KNOWN = {
    "setuptools", "wheel", "pip", "packaging", "toml", "tomli", "certifi", "pytest-runner", "setuptools-scm",
    "setuptools-scm-git-archive", "versioneer", "flit", "flit-core", "hatchling", "hatch-vcs",
    "hatch-fancy-pypi-readme", "poetry", "poetry-core", "pdm-backend", "uv-build", "numpy", "oldest-supported-numpy",
    "scipy", "pybind11", "cython", "extension-helpers",
}  # fmt: skip
_IN_SETUP = re.compile(r"""setup_requires\s*=\s*(\[(?:\s*['"][^'"]*['"],?)*+\s*\]|\S+)|cythonize\([^()]*\*\.py['"]""")


def has_unknown_plugin(pyproject: str, setup_cfg: str, build_scripts: str) -> bool:
    """True also where the requirements cannot be read."""
    try:
        required = list(tomllib.loads(pyproject).get("build-system", {}).get("requires", []))
        settings = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes="#")
        settings.read_string(setup_cfg)
        required += settings.get("options", "setup_requires", fallback="").splitlines()
    except (ValueError, AttributeError, TypeError, configparser.Error):
        return True
    for listed in _IN_SETUP.findall(build_scripts):
        if not listed.startswith("["):
            return True
        required += re.findall(r"""['"]([^'"]+)['"]""", listed)
    names = (re.match(r"[\w.-]*", str(entry).strip()) for entry in required if str(entry).strip())
    return any(not name or re.sub(r"[_.]", "-", name[0].lower()) not in _KNOWN for name in names)
