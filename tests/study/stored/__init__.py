"""What released versions stored. Never regenerate these archives: add one.

Each `18e995f-KIND.tar.xz` was made by that release, from made-up text, and holds:

- `finished/`, a study, with the corpus and the `study.toml` that it was made from;
- `unfinished/`, what a kill would have left of the same study: its folder, copied while the driver
  was frozen in the middle of a training, with that training's checkpoint;
- `models/`, saved models of the finished study, of which some were first updated;
- `expected.json`, the results of the finished study, and what each saved model gave;
- for a pretrained model, `hub/`, a Hugging Face cache with the tiny model `example/tiny`.
"""

import json
import shutil
from pathlib import Path

STORED = Path(__file__).parent
KINDS = ("dated", "staleness", "running", "pretrained")


def unpack(kind, place, monkeypatch):
    """Unpack an archive into `place`, go there, and give its expected figures."""
    shutil.unpack_archive(STORED / f"18e995f-{kind}.tar.xz", place)
    monkeypatch.chdir(place)
    if (hub := place / "hub").exists():
        from models.pretrained.source import locate

        locate.cache_clear()  # it remembers where an earlier test unpacked the model
        for name, value in {"HF_HUB_CACHE": str(hub), "HF_HUB_OFFLINE": "1"}.items():
            monkeypatch.setenv(name, value)  # for commands
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
    return json.loads((place / "expected.json").read_text())
