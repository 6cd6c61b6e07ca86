#!/usr/bin/env bash
# Repeats the studies of docs/findings.md. Run it in a folder that holds the three corpora.
set -euo pipefail
configs=$(dirname "$0")

run() { driftstudy tune --config "$configs/$1.toml" --corpus "$2" --data "$3.jsonl.gz" "${@:4}"; }
run words s2 papers --out studies/findings/papers --models lstm,drlm,forecast,drlm-id
run words s2 papers --out studies/findings/papers --models dt,dwe
run words s2 papers --out studies/findings/papers --models lstm-recent,lstm-time,drlm-norm
run words s2 papers --out studies/findings/papers-modeling --models lstm,drlm,drlm-id,dt,dwe --settings modeling
run subwords s2 papers --out studies/findings/papers-subwords --models lstm,drlm
run words nyt news --out studies/findings/news --models lstm,forecast,lstm-recent,lstm-time,dt,dwe
run words nyt news --out studies/findings/news --models drlm,drlm-id
run words reddit reddit --out studies/findings/reddit --models lstm,drlm,forecast,drlm-id
run words reddit reddit --out studies/findings/reddit-rivals --models lstm,dt,dwe
run words reddit reddit --out studies/findings/reddit-rivals --models lstm-recent,lstm-time
run matched reddit reddit --out studies/findings/reddit-matched --models lstm,drlm --until finals
run placebo s2 papers --out studies/findings/papers-placebo --models lstm,drlm --until finals
run staleness s2 papers --out studies/findings/papers-staleness
run staleness reddit reddit --out studies/findings/reddit-staleness
run staleness nyt news --out studies/findings/news-staleness
run backbones s2 papers --out studies/findings/papers-backbones --until finals
run backbones nyt news --out studies/findings/news-backbones --until finals
run transformer s2 papers --out studies/findings/papers-transformer --until finals
driftstudy tune --corpus s2 --data papers.jsonl.gz --models lstm,drlm --settings prediction \
    --time-limit 1h --out studies/findings/papers-1h
driftstudy report studies/findings --out studies/findings-report
