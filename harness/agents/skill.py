"""A folder of instructions for an agent."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from harness.agents.record import Event
from harness.documents import TextLoader
from harness.errors import InputError
from harness.files import digest, read_text
from harness.redaction import redact
from harness.tar import File
from harness.uploads.gather import gather

SKILLS = "/opt/harness/skills"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)", re.DOTALL)
_DISTINCTIVE_LENGTH = 30
# skill-forge keeps a skill's evals, with their assertions, inside its folder.
_KEPT_BACK = {".git", "evals", "evals.json"}


@dataclass(frozen=True)
class Skill:
    """A skill's files, held in memory so that every trial gets the same ones, on whichever machine it runs."""

    folder: str
    """In the box, outside the work tree."""
    description: str
    instructions: str
    files: dict[str, File]
    left_out: list[str] = field(default_factory=list, compare=False)
    """What stays on the host, and why."""

    @property
    def name(self) -> str:
        return self.folder.rpartition("/")[2]

    @property
    def digest(self) -> str:
        return digest(*(part for path, file in sorted(self.files.items()) for part in (path, file.content, file.mode)))

    @property
    def pointer(self) -> str:
        """The prompt's line about the skill. It quotes no instructions, so that using it stays the agent's choice."""
        about = f" Its description: {self.description}" if self.description else ""
        return f"A skill is available. If it applies to this task, first read {self.folder}/SKILL.md.{about}"

    def used_in(self, trajectory: Sequence[Event]) -> bool | None:
        """Whether an action names the folder or the instructions show up. None if no action was recorded."""
        lines = [line.strip() for line in self.instructions.splitlines() if line.strip() not in self.description]
        longest = max(lines, key=len, default="")
        if len(longest) >= _DISTINCTIVE_LENGTH and any(redact(longest) in event.text for event in trajectory):
            return True
        actions = [event.text for event in trajectory if event.kind == "action"]
        return any(redact(self.folder) in action for action in actions) if actions else None


def load_skill(path: Path) -> Skill:
    """Reads a skill, given its folder or the SKILL.md in it."""
    folder = path.parent if path.is_file() and path.name.lower() == "skill.md" else path
    try:
        main = next((entry for entry in sorted(folder.iterdir()) if entry.name.lower() == "skill.md"), None)
        if main is None:
            raise InputError(f"{folder}: a skill's folder needs a SKILL.md")
        names = {entry.name for entry in folder.iterdir()} - _KEPT_BACK
        upload = gather(folder, names, where=f"{folder}: a skill")
        files = upload.files()
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    if cause := upload.left_out.get(main.name):
        raise InputError(f"{main} cannot go into the agent's box: it {cause}")
    text = read_text(main).replace("\r\n", "\n")
    del files[main.name]
    files["SKILL.md"] = File(text.encode())
    front = _FRONT_MATTER.match(text)
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", folder.resolve().name)
    description, instructions = (_description(front[1]), text[front.end() :]) if front else ("", text)
    return Skill(f"{SKILLS}/{name}", description, instructions, files, upload.notes)


def _description(front_matter: str) -> str:
    with suppress(yaml.YAMLError, RecursionError):
        fields = yaml.load(front_matter, TextLoader)
        if isinstance(fields, dict) and isinstance(fields.get("description"), str):
            return " ".join(fields["description"].split())
    # People write "description: Use when: ...", which is not YAML.
    line = re.search(r"^description:(.*)", front_matter, re.MULTILINE | re.IGNORECASE)
    return line[1].strip() if line else ""
