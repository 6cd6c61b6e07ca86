#!/usr/bin/env bash
# Repeats the studies of docs/findings.md, and replaces the files that its tables are made from.
# Run it in a folder that holds the three corpora.
set -euo pipefail
configs=$(dirname "$0")

# The arguments are a configuration, a built-in corpus, our file for it, and the report's tables.
run() {
    local study=studies/findings/$3-$1 kept=$configs/../../docs/findings/$3-$1
    local stage=()
    [[ $1 == time ]] && stage=(--until finals)
    driftstudy tune --config "$configs/$1.toml" --corpus "$2" --data "$3.jsonl.gz" --out "$study" "${stage[@]}"
    driftstudy report "$study"
    mkdir -p "$kept"
    for table in "${@:4}"; do cp "$study/report/$table.csv" "$kept"; done
}

for corpus in s2:papers nyt:news reddit:reddit; do
    run time "${corpus%:*}" "${corpus#*:}" results tables/comparisons-prediction-perplexity
    run staleness "${corpus%:*}" "${corpus#*:}" tables/staleness-by-age tables/staleness-classifier
done
run policies s2 papers tables/update-policies
