"""The `reddit` corpus holds the titles of 80 subreddits' top posts."""

import re
from dataclasses import replace

import pandas as pd

from corpora.builtin.downloads import Published, fetch
from corpora.options import CorpusOptions
from corpora.readers.columns import plain_name
from corpora.readers.source import Source, read_files

REDDIT = Published(
    "reddit",
    "https://raw.githubusercontent.com/umbrae/reddit-top-2.5-million/"
    "d0efcade504b8ed735a48ddc2b15552fa924c9d9/data",
    {
        "AmericanPolitics.csv": "0b21d3e98f2b08cc3dea699630c7e86050f11351",
        "business.csv": "8939101698ad921b841e9a7cbda0cefc695fe7c7",
        "classicfilms.csv": "af62f854b4124baccec3e78e5c294829061d8b69",
        "Clojure.csv": "20e3727ba968d8e3a7105e78297cb266094630df",
        "coding.csv": "fdabc4d82620f40612edf655ba4639b71326912d",
        "cogsci.csv": "ef7ff00e59a039efecbe7c3f156aea0a4c4b524e",
        "compsci.csv": "a4bf55a68a3c6907cfc4190bfa0231e8939232c6",
        "cpp.csv": "a64e587aa1e218b899008a5ab6bc43db9afe17c5",
        "crypto.csv": "c170dc759bfd1fe03d60ceeba338652342f6ef34",
        "Database.csv": "c42ac899600c0e5147eec5cda8c208753f5dc85d",
        "designthought.csv": "d59e0592750c377e4710bcd159f5b00d3dc3bdef",
        "django.csv": "6169ee7529ba7ce8cecd9996a04f01d1bd334380",
        "dotnet.csv": "5100e0544f9665b56c5ba5c5dcad3884881e31c6",
        "Economics.csv": "6980986875e3240448a2ebce056ecc54fae6f064",
        "economy.csv": "fe2d6d9e2d3f3ef2b98f90b108e34721b874768a",
        "emacs.csv": "57f12bcf18f548789342b036b5f5df56a5281e7c",
        "energy.csv": "7e6eae45c29abe7b4701a9eb98319173ec690c45",
        "entertainment.csv": "15b8c0c4b51ab433710ea22cf23c87f5a47f45fe",
        "environment.csv": "e96db3043a578547489b6e3c3f0b46f5a3fd920b",
        "Equality.csv": "00753e981ef2e281571a60477b61113393553050",
        "evolution.csv": "03b238497dcffcc1bccb88c1b0b04fceed3ab0e0",
        "FinancialPlanning.csv": "bc1eefb3720177559a3a1324190107092f78306b",
        "firefox.csv": "03f34fcdd11d7bae695414a9f56fd0c7c12f7e68",
        "food2.csv": "7c867873b9f3990b92039ba91cac0926e3831975",
        "freeculture.csv": "92b1bc774654c3ba4cfb32d8fff52010b32ebe6e",
        "Freethought.csv": "edd1f45e08b0a8b16adb4cae907e0e629877eb96",
        "gadgets.csv": "41e15f754348ceca54071ed34dfd84621a1f6df6",
        "git.csv": "730bf4cbd40ac6a562fc4cb7e4b44eed5f57762a",
        "government.csv": "116d818a43c35ebe019130a449ffee66318ef453",
        "Green.csv": "1947ed095ac9ea414cee5449397ab8d7cde70d94",
        "hardware.csv": "e012710c53d3b22c20d78f1e68ec522fc6b1d580",
        "haskell.csv": "b48f6bece5cbc17154641231e45e1b2d74929b16",
        "Health.csv": "d73a0fe9b68a701aac68951b385c4e4b69bd2cf1",
        "howto.csv": "e22434837837e520ac2b5add903a5eaab8ff4652",
        "indepthstories.csv": "2263e2c4cce5c91963fc4094b94e87cfaa390a47",
        "Intelligence.csv": "411c1e595d7633bb88db303ef86a6e5cbfdbabcd",
        "kde.csv": "b81e6b332e7ebe76ed478bb02d0881e7e690e2c6",
        "language.csv": "a2420ed8815e9f1e3778b3644777607415f4a4e5",
        "Learnmusic.csv": "ee0adf563321ecbea5e0a7d90e0a901c41930517",
        "lectures.csv": "ef94ee0c1521f378209b1b44204777c9535fd7fa",
        "linux.csv": "06b804fdefa790b58059a918c89960f4be1f1a2d",
        "linux4noobs.csv": "16928f716113c95270454119eaf84d3917cf397d",
        "lisp.csv": "f09fe889b668893031ffb3cfced19561f7bfac98",
        "lists.csv": "30946a8fba9d338009162c1656cae52084716300",
        "MachineLearning.csv": "654b84aaf99d8e7f101bdf476152e0c9b6e395fb",
        "math.csv": "0fa9c474d20746238cb75c97feb76a0368c59e00",
        "moviecritic.csv": "23dce37babe79a71713963e83d663f0049377fd7",
        "netsec.csv": "6bb78fec204f73852c408f8b5f33c8d22719fa64",
        "nonprofit.csv": "4778ae39e8286ca4a98106ea149771c5a8a295c2",
        "obama.csv": "882683e9207b8643fa20aa58d3f1522477737ed6",
        "offbeat.csv": "728b2fe3a3c66631b75d935cd39509090a2d71f3",
        "opensource.csv": "cf0ea10513851f7c8022028334ba123b23504209",
        "osx.csv": "3be2ffcb09d7539a63d60b96a0f9dc505e6123fd",
        "Outdoors.csv": "2cf4c8baf7cc152faadae4948f0091fb2421ddb2",
        "perl.csv": "94095d1a04f5e25bb69e85055f9f4d4587cabd2f",
        "philosophy.csv": "900d9bb44186b52b879a2ea77a70e728d908e3f0",
        "PhilosophyofScience.csv": "c6ee4c7c85086b7e38e96d2dd22fac5a9b15f61a",
        "PHP.csv": "3709d8309eaca7f7a1470336ad66c187833fddd7",
        "productivity.csv": "9d9c8f9f4cbaf5caf202c06a5b69a878f301db7d",
        "programming.csv": "9a85fffedbfe892e1b17a915e31f80a3a1754e6d",
        "Python.csv": "e6caa22c771d0e17a0f8f311545b36773bd58005",
        "religion.csv": "1b05a0ed0b306c8e5cc42c79cff4a429ee2d098d",
        "ReverseEngineering.csv": "e20d2f817256037e45de9f877657d07f03c0a058",
        "robotics.csv": "2d2c44980893fd8a1ec9c3ea387b9e56d210ce7e",
        "ruby.csv": "5bfe38558a5a21154aacf0ba14242f01bff0daab",
        "scala.csv": "2d7fece541a2670a5dd5ef01fb6c490245d75d38",
        "science2.csv": "761eea9b123e3ce6f077f5fcac6ef16e079fc858",
        "SelfSufficiency.csv": "cb92283421a4d1ae0ae1912a656bc3a2be7fb5ca",
        "socialmedia.csv": "f12fdb8e020f82a0f623b2203d3407788fefe3fc",
        "software.csv": "a2937a2880c7bcafe8adbee820dce1295c1969dc",
        "SomebodyMakeThis.csv": "b576a4a934376586a1f13698d08fd8b0840e9203",
        "Survivalist.csv": "f85f3461d3a0baa879fad49517206465dc2db969",
        "tech.csv": "65ce07399f28bd827ce861dc15693f270ebe6445",
        "Transhuman.csv": "364350222a62cc5345771b08bf7ce44134506edd",
        "vim.csv": "7bc15b211b2799f091120f6bdd61204c113dafff",
        "web_design.csv": "bcfdebd61f1a2805cf1e297b89eda017f87ee60d",
        "WebGames.csv": "d0cf039d7fe3d86dfb12e1d38149abc460dbd967",
        "wikipedia.csv": "cba010333bf8ae895cc7f6a063ce93b7a291ca03",
        "women.csv": "d608b3a6254e8d6fb63eb8ed473968c8c0a377ea",
        "xkcd.csv": "c3ef419f535912ef91b32bbc69e06fc5cf7288e8",
    },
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
