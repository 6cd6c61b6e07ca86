"""This section describes what ran, in a paragraph for a paper."""

from collections.abc import Mapping
from typing import Any

from analysis.results import Results
from analysis.results.pretraining import pretrained_networks
from analysis.results.recipes import overrides, trained_recipes
from analysis.sections.common.leaks import exposed_settings
from analysis.sections.common.names import (
    ADAPTATIONS,
    OPTIMISERS,
    PUBLISHED_OPTIMISERS,
    corpus_name,
    encoder_adaptation,
)
from analysis.sections.common.wording import counted, listing, paragraph
from analysis.sections.section import Section
from study.metrics import MICRO
from study.view import FLOORS, RECURSIVE, STALENESS, TFIDF, ModelName

_SPLITS = ("train", "valid", "test")
_SIZE_KEYS = ("layers", "units", "epochs", "steps")
_UNTRAINED = ("none", "date")  # the conditionings that have no weights


def methods(study: Results) -> str:
    """Write a paragraph for a paper, about the runs that have a result."""
    settings = [setting for setting in study.all_settings if trained_recipes(study, setting)]
    if not settings:
        return "No model has a result yet."
    parts = (
        _text,
        _networks,
        _optimisers,
        _counting,
        _pretraining,
        _selection,
        _scoring,
        _staleness,
        _classification,
        _classifiers,
        _statistics,
    )
    return paragraph(*(sentence for part in parts for sentence in part(study, settings)))


def _models(study: Results, settings: list[str]) -> list[str]:
    """List the trained and updated models that have a perplexity."""
    scored = {m for setting in settings for m in study.levels.get((setting, MICRO.name), {})}
    return [model for model in study.models if model in scored]


def _text(study: Results, settings: list[str]) -> list[str]:
    corpus = study.corpus
    names = listing(study.title(m) for m in _models(study, settings) if not ModelName(m).update)
    size = counted(corpus["documents"], "document" if study.dated else "line")
    if corpus["documents_read"] > corpus["documents"]:
        size += f", drawn from {corpus['documents_read']:,}"
    if study.dated:
        steps = counted(len(corpus["timeline"]), "period")
        size += f", in {steps} from {study.period(0)} to {study.period(-1)}"
    verb = "evaluated" if pretrained_networks(study) else "trained"
    sentences = [f"We {verb} {names} on {corpus_name(study)}: {size}."]
    if corpus["shuffle_dates"]:
        sentences.append("As a placebo, dates were shuffled.")
    if corpus["equal_timesteps"]:
        sentences.append("Periods were made equal in size.")
    for setting in settings:
        units = "byte-pair pieces" if study.has_open_vocabulary(setting) else "word types"
        facts = corpus["settings"][setting]
        if setting == STALENESS:
            last = study.period(facts["train_timesteps"] - 1)
            split = (
                f"trained up to {last}, validated on the next few periods and tested on the rest"
            )
        elif setting == "prediction":
            cut = facts["train_timesteps"]
            valid = next(e["label"] for e in corpus["timeline"][cut:] if e["documents"])
            last = study.period(cut - 1)
            split = f"trained up to {last}, validated on {valid} and tested on the rest"
        elif study.dated:
            counts = listing(f"{facts['documents'][key]:,}" for key in _SPLITS)
            split = f"trained, validated and tested on {counts} documents from all periods"
        else:
            counts = listing(f"{facts['tokens'][key]:,}" for key in _SPLITS)
            split = f"trained, validated and tested on streams of {counts} tokens"
        opening = f"In the {setting} setting we" if study.dated else "We"
        sentences.append(
            f"{opening} {split}, with {facts['vocabulary']:,} {units} taken from the training text."
        )
    return sentences


def _size_and_length(recipe: Mapping[str, Any]) -> str:
    limits = [counted(n, unit) for unit in ("epoch", "step") if (n := recipe.get(f"{unit}s"))]
    untouched = recipe.get("adaptation") == "none" and recipe.get("conditioning") in _UNTRAINED
    if untouched or not limits:
        return ""
    length = f"{' or '.join(limits)}, whichever came first" if limits[1:] else limits[0]
    if recipe.get("least_gain"):
        length = f"at most {length}, stopping once validation perplexity no longer fell enough"
    if "source" in recipe or "units" not in recipe or "layers" not in recipe:
        return f"trained for {length}"
    return f"had {recipe['layers']} × {recipe['units']:,} units and trained for {length}"


def _networks(study: Results, settings: list[str]) -> list[str]:
    """Describe the recipes of the final runs, with models that agree in one sentence."""
    groups: dict[str, dict[str, list[str]]] = {}  # by setting and description
    for setting in settings:
        for model, recipe in trained_recipes(study, setting).items():
            alike = groups.setdefault(setting, {}).setdefault(_size_and_length(recipe), [])
            alike.append(study.title(model))
    same = all(group == groups[settings[0]] for group in groups.values())
    sentences = [
        f"{'' if same else f'In the {setting} setting '}{listing(names)} {text}."
        for setting in (settings[:1] if same else settings)
        for text, names in groups[setting].items()
        if text
    ]
    if parameters := study.config.network.parameters:
        sentences.append(f"Default widths were chosen to give about {parameters:,} parameters.")
    for model in (model for model in _models(study, settings) if model in study.trained):
        changes = [f"{k} = {v}" for k, v in overrides(study, model).items() if k not in _SIZE_KEYS]
        if base := study.folder.models[model].base:
            sentences.append(f"{study.title(model)} was a variant of {base}.")
        if changes:
            sentences.append(f"The recipe of {study.title(model)} set {listing(changes)}.")
    return sentences


def _optimisers(study: Results, settings: list[str]) -> list[str]:
    """Name the optimisers, and the published models that trained without their paper's."""
    users: dict[str, dict[str, None]] = {}
    departing = {}
    for setting in settings:
        for model, recipe in trained_recipes(study, setting).items():
            if (used := recipe.get("optimiser")) not in OPTIMISERS:
                continue
            users.setdefault(OPTIMISERS[used], {})[study.title(model)] = None
            if PUBLISHED_OPTIMISERS.get(study.folder.models[model].base or model, used) != used:
                departing[model] = study.title(model)
    sentences = [f"We optimised {listing(titles)} with {name}." for name, titles in users.items()]
    if departing:
        sentences.append(f"For {listing(departing.values())} that is not the published optimiser.")
    return sentences


def _counting(study: Results, settings: list[str]) -> list[str]:
    recipes = trained_recipes(study, settings[0])
    return [
        f"{study.title(model)} was a {recipes[model]['order']}-gram model with modified Kneser-Ney "
        "smoothing."
        for model in study.counting
        if model in recipes
    ]


def _pretraining(study: Results, settings: list[str]) -> list[str]:
    sentences = [
        _origin(study, model, ADAPTATIONS[study.networks[settings[0]][model].adaptation])
        for model in pretrained_networks(study)
        if model in _models(study, settings)
    ]
    if sentences:
        sentences.append("A pretrained model read the same words with its own tokeniser.")
    return sentences


def _origin(study: Results, model: str, adaptation: str) -> str:
    entry = study.folder.definition.pretraining(model)
    revision = f" (revision {entry.revision})" if entry.revision else ""
    leak = "may include" if exposed_settings(study, model) else "precedes all"
    return (
        f"{study.title(model)} was {entry.source}{revision}, {adaptation}; its "
        f"pretraining (cut-off: {entry.cutoff or 'unknown'}) {leak} test text."
    )


def _span(counts: list[int], noun: str) -> str:
    """Write "3 seeds", or "2 to 3 seeds" where models differ."""
    most = counted(max(counts), noun)
    return most if min(counts) == max(counts) else f"{min(counts)} to {most}"


def _selection(study: Results, settings: list[str]) -> list[str]:
    trained = [(s, m) for s in settings for m in trained_recipes(study, s) if m in study.trained]
    if not trained:
        return []
    seeds = [study.levels[setting, MICRO.name][model].seeds for setting, model in trained]
    if not study.config.trials:
        return [
            f"Without a search, each model's recipe was trained on {_span(seeds, 'seed')} and "
            "scored once on test text."
        ]
    trials = [study.folder.trials(*search) for search in trained]
    objective = study.config.search.objective
    pruned = any(trial.record["state"] == "pruned" for search in trials for trial in search)
    where = " in each setting" if settings[1:] else ""
    return [
        f"Each model had {_span(list(map(len, trials)), 'search trial')}{where}, scored on "
        f"validation text by {'perplexity' if objective == MICRO.name else objective}.",
        "Poor trials were stopped early." if pruned else "",
        f"The best configuration was retrained on {_span(seeds, 'fresh seed')} and scored once on "
        "test text.",
    ]


def _scoring(study: Results, settings: list[str]) -> list[str]:
    end_token = "an end token and " if study.corpus["scores_ends"] else ""
    sentences = [
        f"Perplexity scores {end_token}every word but the first; micro perplexity pools "
        "tokens, and macro perplexity averages periods."
        if study.dated
        else "The state was carried along each stream, and every word and line end was scored."
    ]
    if any(map(study.has_open_vocabulary, settings)):
        sentences += [
            "A word's loss is the sum over its pieces, and perplexity is per word.",
            "Bits per byte divide the same loss by the UTF-8 bytes of the scored words of the "
            "normalised text, each with one space.",
        ]
    updates = {model.update for model in study.updated if model in _models(study, settings)}
    if updates - {RECURSIVE}:
        sentences.append(
            "Test-time variants, tuned on validation text, scored each "
            f"{'period' if study.dated else 'token'} before using it."
        )
    if RECURSIVE in updates:
        sentences.append("The -F variants scored each future period before learning from it.")
    return sentences


def _staleness(study: Results, settings: list[str]) -> list[str]:
    if STALENESS not in settings:
        return []
    schedule = study.folder.definition.staleness_schedule
    cutoffs = study.folder.definition.cutoffs((study.trained or study.counting)[0])
    first, *_, last = map(study.period, cutoffs)
    return [
        f"For staleness, each winner was trained at {len(cutoffs)} cut-offs from "
        f"{first} to {last} on the latest {schedule.cutoff_tokens:,} pieces, and compared with "
        "the latest that had not seen a period, on that period's held-out text.",
        "Update policies were tuned and chosen on the validation periods. On the test periods all "
        "started from one model that was trained up to them, and scored each before learning it.",
    ]


def _classification(study: Results, settings: list[str]) -> list[str]:
    scored = {m for s in settings for m in study.levels.get((s, study.main_score.name), {})}
    if not scored - {*FLOORS, *study.classifiers}:
        return []
    sentences = [
        "Linear classifiers on averaged embeddings, all with the same date features, predicted "
        f"{counted(len(study.corpus['labels']), 'label')}, fitted by L-BFGS with an L2 penalty "
        "chosen on validation text."
    ]
    own = [m for m in study.trained if m in scored and study.folder.models[m].skip_gram]
    if own:
        sentences.append(f"For this, {listing(map(study.title, own))} used skip-gram vectors.")
    return sentences


def _classifiers(study: Results, settings: list[str]) -> list[str]:
    scored = {m for s in settings for m in study.levels.get((s, study.main_score.name), {})}
    if not (models := [model for model in study.classifiers if model in scored]):
        return []
    searched = [m for m in models if any(study.folder.trials(s, m) for s in settings)]
    trials = counted(study.config.trials, "search trial")
    return [
        f"{listing(map(study.title, models))} classified the texts as written, without dates.",
        "TF-IDF fed a linear classifier, trained by SGD on the modified Huber loss."
        if TFIDF in models
        else "",
        *(
            _origin(study, model, encoder_adaptation(study, model))
            for model in models
            if study.folder.models[model].pretrained
        ),
        f"{listing(map(study.title, searched))} had {trials}, scored on validation text."
        if searched
        else "",
        "Plans for labels were chosen on the validation periods, and confirmed on the test periods."
        if any(study.folder.results("labelling", STALENESS, model) for model in models)
        else "",
    ]


def _statistics(study: Results, settings: list[str]) -> list[str]:
    units = "blocks of consecutive test lines"
    if study.dated:
        units = "clusters of test documents, stratified by period"
    seeds = {level.seeds for s in settings for level in study.levels[s, MICRO.name].values()}
    if seeds - {0} == {1}:
        return [f"With one seed, no test was made, and intervals rest on a jackknife over {units}."]
    noise = study.noise(of_gaps=True)
    return [
        "Intervals and two-sided t tests combine the variance between seeds with a jackknife over "
        f"{units}, paired between models; perplexities were compared on the log scale.",
        "Each gap had a random effect of the period." if "periods" in noise else "",
        "The variance includes an estimate of that between searches."
        if "the search" in noise
        else "",
        "P-values were corrected by Holm's method, at 5%, among the comparisons that answer one "
        "question.",
        "A verdict on perplexity also had to hold on known words alone."
        if any(map(study.has_unknown_words, settings))
        else "",
    ]


SECTION = Section(
    "methods", "How was it done?", findings=lambda study: [("For a paper", [methods(study)])]
)
