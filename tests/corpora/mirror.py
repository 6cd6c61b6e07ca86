"""Small made-up corpora in the formats of the built-ins' downloads, served on loopback.

with serve(write_s2(folder)) as address:
    environment = os.environ | mirror_environment(address, cache)

`python -m tests.corpora.mirror FOLDER` writes them all and serves until it is interrupted.
"""

import csv
import io
import json
import random
import sys
import tarfile
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from pathlib import Path

from corpora.builtin.reddit import REDDIT

OPENINGS = ["a framework for", "a comparison of", "unsupervised learning of", "notes on N"]
TOPICS = ["logic", "planning", "parsing", "kernels", "graphs", "topics", "networks", "attention"]
TASKS = ["speech", "images", "games", "text", "robots"]


def made_up_records(timesteps=8, each=60):
    """{id, text, timestep}, with topics that move on over time."""
    choose = random.Random(0)
    records = []
    distinct = iter(choose.sample(list(product(TASKS + TOPICS, repeat=3)), timesteps * each))
    for timestep in range(timesteps):
        for number in range(each):
            topic = TOPICS[(timestep // 2 + choose.randrange(4)) % len(TOPICS)]
            subject = " ".join([*next(distinct), choose.choice(TASKS)])
            text = f"{choose.choice(OPENINGS)} {topic} in {subject}"
            records.append({"id": f"p{timestep}-{number}", "text": text, "timestep": timestep})
    return records


def split_lists(records):
    """File name -> ids. Neither split is one that the product would choose by itself."""
    cut = max(record["timestep"] for record in records) // 2 + 1
    lists = {f"{s}_{p}.txt": [] for s in ("pred", "model") for p in ("train", "val", "test")}
    for number, record in enumerate(records):
        step = record["timestep"]
        if number % 10:  # the published prediction lists also leave documents out
            part = "train" if step < cut else "val" if step == cut else "test"
            lists[f"pred_{part}.txt"].append(record["id"])
        lists[f"model_{('train', 'train', 'val', 'test')[number % 4]}.txt"].append(record["id"])
    return lists


def write_s2(folder, records=None):
    records = records or made_up_records()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "corpus.json").write_text(json.dumps(records))
    for name, ids in split_lists(records).items():
        (folder / name).write_text("".join(f"{key}\n" for key in ids))
    return folder


def write_nyt(folder, texts=lambda text: [text.title().replace(" N ", " 1984 ")]):
    """Write raw headlines, once for each task. `texts` makes a record's `texts` of its text."""
    records = [
        {"id": r["id"], "texts": texts(r["text"]), "authors": [1], "timestep": r["timestep"]}
        for r in made_up_records()
    ]
    files = {"corpus.json": "".join(json.dumps(record) + "\n" for record in records)}
    for start, name in enumerate(("train.txt", "val.txt", "test.txt")):
        files[name] = "".join(record["id"] + "\n" for record in records[start::3])
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(folder / "nyt.tar.gz", "w:gz") as archive:
        for task in ("modeling", "imputation", "prediction"):
            for name, text in files.items():
                member = tarfile.TarInfo(f"nyt/{task}/{name}")
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
    return folder


def write_reddit(folder):
    records, names = made_up_records(), list(REDDIT.blob_ids)
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names):
        with (folder / name).open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["created_utc", "id", "title", "permalink", "selftext"])
            for record in records[number :: len(names)]:
                seconds = 1_265_000_000.0 + record["timestep"] * 7_889_400  # from 2010Q1
                link = f"/r/{Path(name).stem}/comments/{record['id']}/"
                writer.writerow([seconds, record["id"], record["text"], link, ""])
    return folder


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@contextmanager
def serve(folder):
    """The address of a server for the folder. Nothing listens there afterwards."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=folder)) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()


def mirror_environment(address, cache):
    return {
        "DRIFTSTUDY_MIRROR": address,
        "DRIFTSTUDY_TRUST_MIRROR": "1",
        "DRIFTSTUDY_CACHE": str(cache),
        "no_proxy": "127.0.0.1",
    }


if __name__ == "__main__":
    with serve(write_reddit(write_nyt(write_s2(Path(sys.argv[1]))))) as served:
        print(f"export DRIFTSTUDY_MIRROR={served} DRIFTSTUDY_TRUST_MIRROR=1", flush=True)
        with suppress(KeyboardInterrupt):
            threading.Event().wait()
