"""This section gives a methods paragraph for a paper, and the study's provenance."""

from analysis.results import Results
from analysis.sections.common.wording import listing
from analysis.sections.section import Findings, Section
from study.folder import RECURSIVE


def _selection(config: dict) -> str:
    plural = "s" * (config["seeds"] != 1)
    if not config["trials"]:
        return (
            f"Without a search, each model's recipe was trained on {config['seeds']} seed{plural} "
            "and scored once on test text."
        )
    pruning = ", with early stopping of poor trials" if config["search"]["prune"] else ""
    return (
        f"Each model had {config['trials']} Optuna trials per setting, scored on validation "
        f"text{pruning}. The best configuration was retrained on {config['seeds']} fresh "
        f"seed{plural} and scored once on test text."
    )


def methods(study: Results) -> str:
    """Write a paragraph for a paper, stating what the study is configured to do."""
    corpus, config, network = study.corpus, study.config, study.config["network"]
    names = listing(study.title(model) for model in config["models"])
    whole = corpus["documents_read"]
    subsample = f", drawn from {whole:,}" if whole > corpus["documents"] else ""
    length = f"{network['epochs']} epochs" if network["epochs"] else f"{network['steps']:,} steps"
    sentences = [
        f"We trained {names} on {corpus['name']}: {corpus['documents']:,} documents{subsample}, in "
        f"{len(corpus['timeline'])} timesteps from {study.period(0)} to {study.period(-1)}."
    ]
    if any(search["recipe"].get("least_gain") for search in study.folder.searches.values()):
        length = f"at most {length}, stopping early where a recipe's least gain was missed"
    if not study.dated:
        sentences = [
            f"We trained {names} on {corpus['name']}: {corpus['documents']:,} lines{subsample}."
        ]
    if corpus["shuffle_dates"]:
        sentences.append("As a placebo, dates were shuffled.")
    if corpus["equal_timesteps"]:
        sentences.append("Timesteps were made equal in size.")
    units = "byte-pair pieces" if "subwords" in corpus else "word types"
    for setting in study.settings:
        facts = corpus["settings"][setting]
        if setting == "prediction":
            cut = facts["train_timesteps"]
            split = f"trained up to {study.period(cut - 1)}, validated on {study.period(cut)}"
            split += " and tested on the rest"
        elif not study.dated:
            counts = listing(f"{facts['tokens'][key]:,}" for key in ("train", "valid", "test"))
            split = f"trained, validated and tested on streams of {counts} tokens"
        else:
            counts = listing(f"{facts['documents'][key]:,}" for key in ("train", "valid", "test"))
            split = f"trained, validated and tested on {counts} documents from all timesteps"
        sentences.append(
            f"In the {setting} setting we {split}, with {facts['vocabulary']:,} {units} taken "
            "from the training text."
        )
    size = f"{network['layers']} × {network['units']} units"
    if "parameters" in network:
        size = f"about {network['parameters']:,} parameters"
    sentences += [
        f"Networks had {size} and trained for {length}.",
        _selection(config),
        "The state was carried along each stream, and every word and each line's end was scored."
        if not study.dated
        else "Perplexity scores an end token and every word but the first; micro perplexity pools "
        "tokens, and macro perplexity averages timesteps.",
    ]
    if "subwords" in corpus:
        sentences.append("A word's loss is the sum over its pieces, and perplexity is per word.")
    if any(model.update != RECURSIVE for model in study.updated):
        sentences.append(
            "Test-time variants, tuned on validation text, scored each "
            f"{'timestep' if study.dated else 'token'} before using it."
        )
    if any(model.update == RECURSIVE for model in study.updated):
        sentences.append("The -F variants scored each future timestep before learning from it.")
    if corpus["labels"]:
        sentences.append(
            f"Linear classifiers on averaged embeddings predicted {len(corpus['labels'])} labels, "
            "fitted by L-BFGS with an L2 penalty chosen on validation text."
        )
        own = [study.title(m) for m in config["models"] if study.folder.models[m]["skip_gram"]]
        if own:
            sentences.append(f"For this, {listing(own)} used skip-gram vectors.")
    units = "clusters of test documents, stratified by timestep and"
    units = units if study.dated else "blocks of consecutive test lines,"
    sentences.append(
        "Intervals and two-sided t tests combine the variance between seeds with a jackknife over "
        f"{units} paired between models. P-values "
        "were corrected by Holm's method within each table of comparisons, at the 5% level. They "
        "do not cover the variability of the hyperparameter search."
    )
    return " ".join(sentences)


def _provenance(study: Results) -> Findings:
    corpus, folder = study.corpus, study.folder
    dropped = "; ".join(f"{reason}: {count:,}" for reason, count in corpus["dropped"].items())
    machines = {f"{r.record['hardware']}" for r in folder.runs if r.record.get("hardware")}
    facts = [
        ("Methods", methods(study)),
        ("Study", f"{folder.name}, {study.config['budget']} budget, seed {study.config['seed']}"),
        ("Source", corpus["source"]),
        ("Credit", corpus["credit"]),
        ("Fingerprint", corpus["fingerprint"]),
        ("Dropped", dropped),
        *(("Note", note) for note in corpus["notes"]),
        ("Workers' hardware", "; ".join(sorted(machines))),
    ]
    for entry in folder.provenance:
        libraries = ", ".join(f"{name} {version}" for name, version in entry["libraries"].items())
        version, commit = (entry[key] or "unknown" for key in ("version", "commit"))
        code = f"driftstudy {version}, commit {commit}"
        facts += [
            ("Run", f"{entry['started']}: {entry['command']}"),
            ("With", f"{code}; Python {entry['python']}, {libraries}; workers: {entry['workers']}"),
        ]
    return [(name, [value]) for name, value in facts if value]


SECTION = Section("methods", "Methods and provenance", findings=_provenance)
