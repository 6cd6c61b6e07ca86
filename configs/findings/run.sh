#!/usr/bin/env bash
# Repeats the studies of docs/findings.md. Run it in a folder that holds the three corpora.
set -euo pipefail
configs=$(dirname "$0")

run() { driftstudy tune --config "$configs/$1.toml" --corpus "$2" --data "$3.jsonl.gz" "${@:4}"; }
fewer=(--trials 12 --seeds 3)
run time s2 papers --out studies/findings/papers-time --until recursive
run time nyt news --out studies/findings/news-time "${fewer[@]}" --until recursive
run time-reddit reddit reddit --out studies/findings/reddit-time "${fewer[@]}" --until recursive
run time-placebo s2 papers --out studies/findings/papers-placebo "${fewer[@]}" --until finals
run time-placebo nyt news --out studies/findings/news-placebo "${fewer[@]}" --until finals
run time-reddit-placebo reddit reddit --out studies/findings/reddit-placebo "${fewer[@]}" --until finals
run words s2 papers --out studies/findings/papers-rivals --models lstm,drlm,forecast,drlm-id
run words s2 papers --out studies/findings/papers-rivals --models dt,dwe
run words s2 papers --out studies/findings/papers-rivals --models lstm-recent,lstm-time,drlm-norm
run words nyt news --out studies/findings/news-rivals --models lstm,forecast,lstm-recent,lstm-time,dt,dwe
run words nyt news --out studies/findings/news-rivals --models drlm,drlm-id
run words reddit reddit --out studies/findings/reddit-rivals --models lstm,dt,dwe
run words reddit reddit --out studies/findings/reddit-rivals --models lstm-recent,lstm-time
run backbones s2 papers --out studies/findings/papers-backbones --until finals
run backbones nyt news --out studies/findings/news-backbones --until finals
run transformer s2 papers --out studies/findings/papers-transformer --until finals
driftstudy tune --corpus s2 --data papers.jsonl.gz --models lstm,drlm --settings prediction \
    --time-limit 1h --out studies/findings/papers-1h
driftstudy report studies/findings --out studies/findings-report
