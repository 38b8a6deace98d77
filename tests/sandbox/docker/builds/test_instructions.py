import pytest

from harness.sandbox.docker.builds.instructions import parent_images, step_on_host_network


@pytest.mark.parametrize(
    "step",
    [
        "RUN --network=host true",
        'run --mount=type=cache,target="/a b" --network="host" true',
        "RUN --net\\\n# A comment.\nwork=$WHICH true",
        "ONBUILD RUN --network=host true",
        "ADD --chown=1 https://files.invalid/a /a",
        'ADD ["\\u0068ttp://files.invalid/a", "/a"]',
        "ADD $URL /a",
        "ADD ht${REST} /a",
        "RUN echo \\\\\nADD http://files.invalid/a /a",
        "# escape=`\nADD `\n http://files.invalid/a /a",
    ],
)
def test_steps_that_would_use_the_hosts_network(step):
    assert step_on_host_network(step)


def test_steps_that_only_look_so():
    steps = "RUN --network=none true\nRUN echo --network=host; apk \\\n add $A b\nADD app-$V.tar $HOME\n# ADD $URL /a"
    assert not step_on_host_network(steps)


def test_parents_are_found_through_arguments_and_stages():
    text = 'ARG V="1"\nFROM --platform=linux/amd64 a:$V AS First\nFROM first\nFROM scratch\nFROM ${B:-b}'
    assert set(parent_images(text)) == {("a:1", "linux/amd64"), ("b", None)}
