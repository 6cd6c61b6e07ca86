"""The `reddit` corpus holds the titles of 80 subreddits' top posts."""

import re
from dataclasses import replace

import pandas as pd

from corpora.builtin.downloads import Published, fetch
from corpora.options import CorpusOptions
from corpora.readers.columns import plain_name
from corpora.readers.source import Source, read_files

_SUBREDDITS = """AmericanPolitics business classicfilms Clojure coding cogsci compsci cpp crypto
Database designthought django dotnet Economics economy emacs energy entertainment environment
Equality evolution FinancialPlanning firefox food2 freeculture Freethought gadgets git government
Green hardware haskell Health howto indepthstories Intelligence kde language Learnmusic lectures
linux linux4noobs lisp lists MachineLearning math moviecritic netsec nonprofit obama offbeat
opensource osx Outdoors perl philosophy PhilosophyofScience PHP productivity programming Python
religion ReverseEngineering robotics ruby scala science2 SelfSufficiency socialmedia software
SomebodyMakeThis Survivalist tech Transhuman vim web_design WebGames wikipedia women xkcd"""
REDDIT = Published(
    "reddit",
    "https://raw.githubusercontent.com/umbrae/reddit-top-2.5-million/"
    "d0efcade504b8ed735a48ddc2b15552fa924c9d9/data",
    {f"{name}.csv": None for name in _SUBREDDITS.split()},
)


def read(options: CorpusOptions) -> Source:
    folder, name = (options.path, None) if options.data else fetch(REDDIT)
    source = read_files(replace(options, data=str(folder)), "subreddit permalink", (2006, 2013))
    if plain_name(source.columns.get("label", "")) == "permalink":
        found = (re.search(r"/r/([^/]+)", link) for link in source.rows["label"])
        source.rows["label"] = pd.Series([m[1] if m else "" for m in found], dtype=object)
    if name:
        source.name = name
        source.notes.append("Top posts stand in for the paper's Reddit corpus.")
        if name == REDDIT.address:
            source.credit = "Reddit's users; compiled by Chris Dary"
    return source
