"""Stand-ins for a cheap and a dear model on BANKING77, and how BARGAIN routes rows between them.

The cheap one is a TF-IDF classifier, which predicts each fifth of the rows from the other four. The dear one
gives the true labels. Prints each row's answers, and BARGAIN's result for each seed, as JSON.
"""

import csv
import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import BARGAIN
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

RISK = 0.1


@dataclass(frozen=True)
class Row:
    dear: str
    cheap: str
    confidence: float


@dataclass(frozen=True)
class Routing:
    agreement: float
    kept: float


def answers(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        queries = list(csv.DictReader(file))
    texts, truth = [query["text"] for query in queries], [query["category"] for query in queries]
    model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=20, max_iter=1000))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    chances = cross_val_predict(model, texts, truth, cv=folds, method="predict_proba")
    labels = sorted(set(truth))
    return [
        Row(dear, labels[row.argmax()], float(row.max())) for dear, row in zip(truth, chances, strict=True)
    ]


def route(rows: list[Row], agreement: float, seed: int) -> Routing:
    cheap, dear = BARGAIN.Proxy(verbose=False, max_workers=1), BARGAIN.Oracle(verbose=False, max_workers=1)
    cheap.proxy_func = lambda at: (rows[at].cheap, rows[at].confidence)
    dear.oracle_func = lambda at, answer: (answer == rows[at].dear, rows[at].dear)
    router = BARGAIN.BARGAIN_A(cheap, dear, target=agreement, delta=RISK, verbose=False, seed=seed)
    output, was_dear = router.process(list(range(len(rows))), return_oracle_usage=True)
    agreeing = sum(answer == row.dear for answer, row in zip(output, rows, strict=True))
    return Routing(agreeing / len(rows), 1 - sum(was_dear) / len(rows))


if __name__ == "__main__":
    rows = answers(Path(sys.argv[1]))
    routings = [route(rows, float(sys.argv[2]), seed) for seed in range(int(sys.argv[3]))]
    json.dump(
        {"rows": [asdict(row) for row in rows], "routings": [asdict(one) for one in routings]}, sys.stdout
    )
