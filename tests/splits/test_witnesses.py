import tracemalloc

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

from dgsplits._utils.files import bytes_digest
from dgsplits._utils.vectors import unit
from dgsplits.splits import witnesses, wrong_labels
from dgsplits.splits.probe import fit_probe
from dgsplits.splits.witnesses import find_neighbor_labels
from dgsplits.splits.wrong_labels import SETTINGS, weigh_evidence


def embeddings(labels, width):
    """Like real ones, they share a large mean, and their variance falls off steeply."""
    generator = np.random.default_rng(0)
    centres = generator.normal(size=(labels.max() + 1, width))
    return unit(0.3 + (centres[labels] + generator.normal(size=(len(labels), width))) / np.arange(1, width + 1))


def table_of(count):
    return pl.DataFrame({"sha256": [bytes_digest(b"%d" % row) for row in range(count)], "domain": np.arange(count) % 3})


@pytest.mark.parametrize("sizes", [[60, 200], [300, 0, 40, 100, 1], [3, 3, 3], [25] * 40])
def test_the_probe_is_scikit_learns(sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    images = embeddings(labels, 16)
    expected = LogisticRegression(C=30, tol=1e-9, max_iter=2000).fit(images.astype(float), labels)
    for least_gain, tolerance in ((1e-7, 0.003), (SETTINGS["probe_least_gain"], 0.06)):
        probe = fit_probe(images, labels, 30, least_gain)
        assert probe.classes.tolist() == expected.classes_.tolist()
        np.testing.assert_allclose(probe.probabilities(images), expected.predict_proba(images), atol=tolerance)


@pytest.mark.parametrize(("count", "domain_count"), [(8, 2), (41, 1), (100, 3), (1111, 3)])
def test_the_neighbours_are_the_nearest_in_other_domains_that_are_no_copies(count, domain_count):
    generator = np.random.default_rng(count)
    images = unit(generator.normal(size=(count, 8)))
    rows = np.arange(count)
    domains = rows % domain_count
    hashes = generator.integers(count, size=count) if count > 10 else rows
    reference = np.argsort(hashes)[: count - 1]
    found = find_neighbor_labels(images, rows, domains, hashes, reference, 10)
    for row in rows:
        is_elsewhere = (domains[reference] != domains[row]) | (domain_count == 1)
        allowed = reference[is_elsewhere & (hashes[reference] != hashes[row])]
        assert set(found[row]) - {-1} == set(allowed[np.argsort(-images[allowed] @ images[row])[:10]])


def test_raw_half_precision_embeddings_give_the_evidence_of_their_unit_vectors():
    labels = np.arange(300) % 3
    raw = (embeddings(labels, 8) * np.linspace(5, 500, 300)[:, None]).astype(np.float16)
    texts = 20 * unit(raw[:3])
    evidence = [weigh_evidence(table_of(300), images, labels, texts, list("abc")) for images in (raw, unit(raw))]
    np.testing.assert_allclose(*(own.drop("suggested_label").to_numpy() for own in evidence), atol=1e-3)


def test_memory_beyond_the_reference_rows_is_a_few_numbers_a_row(monkeypatch):
    monkeypatch.setitem(SETTINGS, "max_reference_rows", 300)
    monkeypatch.setattr(witnesses, "_CHUNK_ROWS", 64)
    monkeypatch.setattr(wrong_labels, "_ROUNDS", 1)
    labels = np.arange(12_000) % 100
    images = embeddings(labels, 100)
    table = table_of(len(labels))
    tracemalloc.start()
    weigh_evidence(table, images, labels, 20 * images[:100], [str(label) for label in range(100)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes  # which a copy of the images, or a number for each row and class, would reach
