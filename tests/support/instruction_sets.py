"""Asks the engine questions in a process of its own, as a process keeps one instruction set."""

import os
import pickle
import subprocess
import sys

import pytest

import hmmrs

QUERIES = ("score", "score_sequences", "filter", "predict_proba", "transition_counts", "decode")

EVERY_SET = [pytest.param(name, id=name) for name in hmmrs._hmmrs.instruction_sets()]


def answers_at(instruction_set, cases):
    """For a dict of `(model, X, lengths)`, each one's answers by the name of the query."""
    child = subprocess.run(
        [sys.executable, __file__],
        input=pickle.dumps(cases),
        env=os.environ | {"HMMRS_SIMD": instruction_set},
        stdout=subprocess.PIPE,
        check=True,
    )
    return pickle.loads(child.stdout)


def answers(model, X, lengths):
    found = {query: getattr(model, query)(X, lengths=lengths) for query in QUERIES}
    one_step = type(model)(**model.get_params(deep=False))
    one_step.set_params(max_iter=1, tol=0, accelerate=False, pseudocount=0)
    return found | {"updated": one_step.fit(X, lengths=lengths).parameters_}


if __name__ == "__main__":
    asked = pickle.load(sys.stdin.buffer)
    pickle.dump({name: answers(*case) for name, case in asked.items()}, sys.stdout.buffer)
