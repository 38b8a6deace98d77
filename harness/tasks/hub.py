"""A data set's files from the Hugging Face hub, kept so that later runs work offline."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from harness.errors import InfraError, InputError
from harness.files import cache_dir, digest, write_atomic
from harness.tasks.splits import split_files

TIMEOUT_SECONDS = 10.0


class _Fetched(BaseModel):
    format_version: Literal[1] = 1
    commit: str
    files: list[Path]
    """Relative to the cache, which may be moved to a machine with no network."""


def fetch(dataset: str, revision: str | None, split: str | None) -> list[Path]:
    """A branch is looked up each time, and the last copy serves when the hub does not answer."""
    cache = cache_dir() / "hub"
    note = cache / f"{digest(dataset, revision, split)[:16]}.json"
    kept = _kept(note)
    if not kept or kept.commit != revision:
        try:
            kept = _download(dataset, revision, split, cache)
            write_atomic(note, kept.model_dump_json())
        except InfraError:
            if not kept:
                raise
    return [cache / file for file in kept.files]


def _kept(note: Path) -> _Fetched | None:
    try:
        kept = _Fetched.model_validate_json(note.read_bytes())
    except (OSError, ValidationError):
        return None
    return kept if all((note.parent / file).is_file() for file in kept.files) else None


def _download(dataset: str, revision: str | None, split: str | None, cache: Path) -> _Fetched:
    from huggingface_hub import HfApi, constants, errors

    # With telemetry it fetches a list of coding agents, to tell the hub which one is running, and reports on downloads.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    hub = HfApi()
    try:
        info = hub.dataset_info(dataset, revision=revision, timeout=TIMEOUT_SECONDS)
        names = [file.rfilename for file in info.siblings or ()]
        configs = info.card_data.get("configs") if info.card_data else None
        files = [
            hub.hf_hub_download(dataset, name, repo_type="dataset", revision=info.sha, cache_dir=cache)
            for name in split_files(dataset, names, split, configs)
        ]
    except errors.RevisionNotFoundError as error:
        raise InputError(f"{dataset}: the hub has no revision {revision!r} of it") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            f"{dataset}: no such file, and no such data set on the hub. If it is private or gated, set HF_TOKEN"
        ) from error
    # HTTPError is that of whichever HTTP library this release of huggingface_hub uses.
    except (OSError, ValueError, errors.HTTPError) as error:  # type: ignore[attr-defined]
        raise InfraError(
            f"{dataset}: could not fetch it from {hub.endpoint}, and no copy is cached: {error}"
        ) from error
    return _Fetched(commit=info.sha or "", files=[Path(str(file)).relative_to(cache) for file in files])
