"""What a reader must know before trusting a study's numbers, and the methods paragraph."""

from collections import Counter

from analysis.results import Results
from analysis.sections.findings import MICRO, listing
from analysis.sections.result_tables import SUBWORDS
from study.folder import STAGES, variant_kind

SEARCH_LUCK = (
    "Intervals cover seeds and test documents. They leave out the luck of the search, and speak of "
    "the periods tested, not of others."
)
FEW_CLUSTERS = 30
_NAMED_PROBLEMS = 10
_BUDGETS = {
    "smoke": "This is a smoke test: its tiny models only show that everything runs.",
    "quick": "This is a preview: the quick budget trains small networks briefly on a subsample. "
    "Confirm its findings at the standard or paper budget.",
}


def caveats(study: Results) -> list[str]:
    found = [_BUDGETS[budget]] if (budget := study.config["budget"]) in _BUDGETS else []
    if study.corpus["shuffle_dates"]:
        found.append("This is a placebo: dates were shuffled, so no model of time should win.")
    if study.corpus["equal_timesteps"]:
        found.append("This is a control with timesteps of equal size.")
    if rewind := study.corpus.get("rewind"):
        found.append(
            f"This is a development study: its cut lies {rewind} timesteps earlier than usual, and "
            "it is tested on the usual training and validation text."
        )
    if "subwords" in study.corpus:
        found.append(SUBWORDS)
    if not study.config["trials"]:
        found.append("There was no search, so a model may lose only because its recipe is untuned.")
    if study.config["seeds"] == 1:
        found.append("With one seed, seed noise is unknown, so no comparison gets a verdict.")
    if study.config["seeds"] == 2:
        found.append("Two seeds say little about seed noise, so intervals are very wide.")
    if study.baseline not in study.models:
        found.append(
            f"The baseline {study.title(study.baseline)} is not in this study: "
            "choose another with --baseline."
        )
    for setting in study.settings:
        documents = study.scores(setting, MICRO).documents
        if (
            len(documents)
            and (n := documents["cluster"][documents["test"]].nunique()) < FEW_CLUSTERS
        ):
            found.append(
                f"The {setting} test text comes from only {n} independent source{'s' * (n != 1)}, "
                "which limits what can be detected."
            )
    problems = [f"{message}; it is left out." for message in study.folder.damaged]
    problems += _ended_runs(study) + _unconverged_classifiers(study)
    if len(problems) > _NAMED_PROBLEMS:
        problems[_NAMED_PROBLEMS:] = [
            f"{len(problems) - _NAMED_PROBLEMS} more runs have such problems."
        ]
    return found + _unfinished(study) + problems


def _unfinished(study: Results) -> list[str]:
    if not (missing := study.folder.missing()):
        return []
    parts = []
    for stage in STAGES:
        counts = Counter(run.model for run in missing if run.stage == stage)
        if counts:
            parts.append(
                f"{stage} ({', '.join(f'{study.title(m)} {n}' for m, n in counts.items())})"
            )
    return [
        f"This study is unfinished. Missing runs: {'; '.join(parts)}. Running its study.tune "
        "command again completes it, and may change these figures."
    ]


def _ended_runs(study: Results) -> list[str]:
    """Runs that gave no result, though the tables would have shown one."""
    folder = study.folder
    ended = [
        f"{run_id} {run.record['state']} and is left out, which may flatter its model."
        for run_id in folder.plan(provisional=True)
        if run_id.stage != "search" and (run := folder.finished.get(run_id)) and not run.complete
    ]
    return ended + [
        f"No trial of {study.title(model)} completed in the {setting} setting, so it has no result."
        for setting in study.settings
        for model in study.config["models"]
        if folder.trials(setting, model) and not folder.winner(setting, model)
    ]


def _unconverged_classifiers(study: Results) -> list[str]:
    return [
        f"The classifier of {run.id} stopped before it converged."
        for setting in study.settings
        for model in study.models
        for run in study.folder.results("classification", setting, model)
        if run.record.get("classifier", {}).get("converged") is False
    ]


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
    """A paragraph for a paper, stating what the study is configured to do."""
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
    if study.running:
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
        elif study.running:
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
        if study.running
        else "Perplexity scores an end token and every word but the first; micro perplexity pools "
        "tokens, and macro perplexity averages timesteps.",
    ]
    if "subwords" in corpus:
        sentences.append("A word's loss is the sum over its pieces, and perplexity is per word.")
    if any(map(variant_kind, study.models)):
        sentences.append(
            "Test-time variants, tuned on validation text, scored each "
            f"{'token' if study.running else 'timestep'} before using it."
        )
    if any(model.endswith("-f") for model in study.models):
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
    units = "blocks of consecutive test lines," if study.running else units
    sentences.append(
        "Intervals and two-sided t tests combine the variance between seeds with a jackknife over "
        f"{units} paired between models. P-values "
        "were corrected by Holm's method within each table of comparisons, at the 5% level. They "
        "do not cover the variability of the hyperparameter search."
    )
    return " ".join(sentences)
