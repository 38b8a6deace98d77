import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.tasks.formats.swebench.recipe_columns import recipe_from_row, recipe_to_row
from harness.tasks.recipe import Environment, Recipe, load_environment

TOML = 'python = "3.10"\nsystem_packages = ["gcc"]\npip_packages = ["pytest>=8"]\ninstall = "pip install -e ."\n'
EXPECTED = Environment(python="3.10", system_packages=["gcc"], pip_packages=["pytest>=8"], install=["pip install -e ."])


@pytest.mark.parametrize(
    "text", [TOML, "\ufeff" + TOML, TOML.replace("\n", "\r\n\r\n"), TOML.replace("python =", "Python =")]
)
def test_environment_as_people_save_it(tmp_path, text):
    (tmp_path / "env.toml").write_bytes(text.encode())
    assert load_environment(tmp_path / "env.toml") == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("python = 3.10", "in quotes"),
        ('python = "latest"', "not a version"),
        ('pip_packages = ["six"]', "needs a Python version"),
        ('system_packages = ["gcc make"]', "not one Debian package"),
        ('system_packages = ["-oDebug=1"]', "not one Debian package"),
        ('pyhton = "3.11"', "pyhton"),
        ('python = "3.9"\nPYTHON = "3.8"', "twice"),
        ('variables = {"A=B" = "c"}', "variable's name"),
        ("format_version = 2", "format_version"),
        ("python = ", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_environment_names_file_and_cause(tmp_path, text, cause):
    (tmp_path / "env.toml").write_text(text)
    with pytest.raises(InputError, match=f"env.toml.*{cause}"):
        load_environment(tmp_path / "env.toml")


@pytest.mark.parametrize(
    ("columns", "source"),
    [
        ({"repo": "some/project"}, "https://github.com/some/project.git"),
        ({"repo": "some/project", "repo_url": "git@example.org:a/b.git"}, "git@example.org:a/b.git"),
        ({"repo_url": "ssh://example.org/b"}, "ssh://example.org/b"),
        ({"repo_url": "a/../b"}, "{folder}/b"),
        ({"repo_url": "--upload-pack=x"}, "{folder}/--upload-pack=x"),
        ({"repo_url": "ext::sh -c x"}, "{folder}/ext::sh -c x"),
    ],
)
def test_source_is_a_known_kind_of_url_or_else_a_path(tmp_path, columns, source):
    (tmp_path / "env.toml").write_text(TOML)
    recipe = recipe_from_row({"environment": "env.toml", **columns}, tmp_path)
    assert recipe == Recipe(environment=EXPECTED, source=source.format(folder=tmp_path))


def test_environment_without_a_repository(tmp_path):
    with pytest.raises(InputError, match="repo_url"):
        recipe_from_row({"environment": {"python": "3.11"}}, tmp_path)


CONFIG = {
    "python": "3.9",
    "packages": "requirements.txt",
    "reqs_path": ["dev needs.txt"],
    "pip_packages": ["pytest pytest-cov"],
    "pre_install": ["apt-get install -y libxml2-dev"],
    "install": "pip install -e .",
    "env_vars": {"MODE": "test", "OTHER": None},
    "env_yml_path": None,
}


@pytest.mark.parametrize("config", [CONFIG, json.dumps(CONFIG)])
def test_install_config(tmp_path, config):
    row = {"repo": "a/b", "install_config": config, "environment": "name: b\nchannels:\n  - defaults\n"}
    assert recipe_from_row(row, tmp_path).environment == Environment(
        python="3.9",
        system_packages=["build-essential"],
        pip_packages=["pytest", "pytest-cov"],
        variables={"MODE": "test"},
        install=["apt-get update", *CONFIG["pre_install"], "pip install -r 'dev needs.txt'", "pip install -e ."],
    )


def test_conda_pins_become_pip_pins(tmp_path):
    row = {"repo": "a/b", "install_config": {"python": "3.9", "packages": "numpy=1.19 'scipy==1.5.2' six"}}
    assert recipe_from_row(row, tmp_path).environment.pip_packages == ("numpy==1.19.*", "scipy==1.5.2", "six")


@pytest.mark.parametrize("column", ["image", "docker_image", "image_name"])
def test_a_named_image_wins_over_install_config(tmp_path, column):
    assert recipe_from_row({"repo": "a/b", "install_config": CONFIG, column: "a/b:1"}, tmp_path) is None


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"))


@given(
    st.builds(
        Environment,
        python=st.sampled_from([None, "3.10"]),
        install=st.lists(TEXT),
        setup=st.lists(TEXT),
        variables=st.dictionaries(st.sampled_from(["a", "A", "PATH"]), TEXT),
    )
)
def test_recipe_survives_a_row(tmp_path_factory, environment):
    recipe = Recipe(environment=environment, source="/some/where")
    assert recipe_from_row(json.loads(json.dumps(recipe_to_row(recipe))), tmp_path_factory.getbasetemp()) == recipe
