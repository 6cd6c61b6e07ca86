"""Some models are built from files, such as pretrained weights. The driver fetches those once, and
workers read them in place or, on a cluster, get them through Ray's object store."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from corpora.builtin.downloads import cache_folder
from models.pretrained.source import SUPPLIED
from study.define.models import spec_of
from study.store.files import write_whole
from study.store.ids import SearchId

if TYPE_CHECKING:  # every worker imports this module, and needs none of what drafts a study
    from study.define.draft import Draft

Files = Mapping[str, list[Path]]  # one folder's, by a name for their content


@dataclass(frozen=True)
class Supply:
    """A supply is one folder of files on its way to the workers."""

    name: str
    folder: Path  # on the driver's machine
    contents: Mapping[str, Any]  # on a cluster, a reference to each file's bytes


def fetch(draft: "Draft") -> dict[SearchId, Files]:
    """Fetch what each of a study's searches needs, and check that its model can read the text.

    This comes before Ray starts, and before a new study's folder is made.
    """
    files: dict[SearchId, Files] = {}
    for name, search in draft.definition.searches.items():
        spec = spec_of(draft.definition, name)
        spec.check_text(search.recipe, draft.datasets[name.setting])
        files[name] = spec.supplies(search.recipe)
    return files


def offer(needs: Mapping[SearchId, Files], on_cluster: bool) -> dict[SearchId, list[Supply]]:
    """Make each search's files available to workers. What several need is sent once."""
    import ray

    supplies = {
        name: Supply(
            name, paths[0].parent, {p.name: ray.put(p.read_bytes()) for p in paths if on_cluster}
        )
        for name, paths in {k: v for files in needs.values() for k, v in files.items()}.items()
    }
    return {search: [supplies[name] for name in files] for search, files in needs.items()}


def receive(supplies: Iterable[Supply]) -> None:
    """Tell this worker's models where their files are. A cluster's node keeps one copy."""
    import ray

    for supply in supplies:
        folder = supply.folder
        if supply.contents:
            folder = cache_folder() / "models" / hashlib.sha256(supply.name.encode()).hexdigest()
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                for name, content in supply.contents.items():
                    if not (folder / name).exists():
                        write_whole(folder / name, ray.get(content))
        SUPPLIED[supply.name] = folder
