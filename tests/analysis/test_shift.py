import numpy as np
import pytest
from scipy.linalg import sqrtm
from scipy.spatial.distance import cdist, pdist

import dgsplits
from dgsplits.analysis import frechet_distance, mmd, shift, similarity
from dgsplits.analysis.domain_shift import compare_groups
from tests.support.processes import run_python


def gaussian(mean, covariance, count=50):
    """Rows whose sample mean and covariance are exactly those given."""
    rows = np.random.default_rng(count).normal(size=(count, len(mean)))
    white = (rows - rows.mean(0)) @ np.linalg.inv(np.linalg.cholesky(np.cov(rows.T))).T
    return mean + white @ np.linalg.cholesky(covariance).T


def test_frechet_matches_the_closed_form():
    assert frechet_distance(gaussian([0, 0], np.eye(2)), gaussian([3, 0], np.diag([1, 25]), 70)) == pytest.approx(5)
    first, second = np.array([[2, 1], [1, 3]]), np.array([[1, -0.5], [-0.5, 4]])
    expected = 2 + np.trace(first + second - 2 * sqrtm(first @ second))
    assert frechet_distance(gaussian([0, 0], first), gaussian([1, 1], second, 70)) ** 2 == pytest.approx(expected)


def test_frechet_is_stable_with_fewer_rows_than_dimensions():
    rows = np.random.default_rng(0).normal(size=(5, 2048)).astype(np.float32)
    assert frechet_distance(rows, rows) < 1e-4
    assert frechet_distance(rows, rows + 0.5) == pytest.approx(0.5 * 2048**0.5)


def test_mmd_matches_the_closed_form():
    first, second = np.random.default_rng(0).normal(size=(2, 1500, 1))
    assert abs(mmd(first, second)) < 0.002
    assert mmd(first, second + 2, bandwidth=1) == pytest.approx(2 / 3**0.5 * (1 - np.exp(-4 / 6)), rel=0.1)


def test_each_of_many_pairs_has_the_distances_of_its_own_two_groups():
    generator = np.random.default_rng(0)
    groups = {f"d{index}": generator.normal(index, 1 + index, (5 + 3 * index, 3)) for index in range(9)}
    features = np.concatenate(list(groups.values()))
    table = compare_groups(features, {name: len(rows) for name, rows in groups.items()}, "model").table
    assert table.n_unique(["a", "b"]) == 36

    def mean_kernel(distances):
        return np.exp(-((distances / np.median(pdist(features))) ** 2) / 2).mean()

    for row in table.iter_rows(named=True):
        a, b = groups[row["a"]], groups[row["b"]]
        spread = np.trace(np.cov(a.T) + np.cov(b.T) - 2 * sqrtm(np.cov(a.T) @ np.cov(b.T)))
        assert row["frechet_squared"] == pytest.approx(np.square(a.mean(0) - b.mean(0)).sum() + spread)
        assert row["mmd"] == pytest.approx(mean_kernel(pdist(a)) + mean_kernel(pdist(b)) - 2 * mean_kernel(cdist(a, b)))


def test_shift_between_domains_splits_and_groups(release, cwdg_release, tiny_resnet, cli):
    found = shift(release)
    assert found.table.select("a", "b").rows() == [("art", "photo"), ("art", "toon"), ("photo", "toon")]
    assert found.table["frechet_squared"].to_list() == pytest.approx((found.table["frechet"] ** 2).to_list())
    assert "square-rooted" in str(found) and "fid" not in str(found).lower()
    assert shift(cwdg_release, between="splits", backbone=tiny_resnet).table.row(0)[:4] == ("test", "train", 30, 60)
    assert "photo+toon" in cli("shift", release, "--target", "art").out
    assert "both the --target and" in cli("shift", release, "--target", "art", "--source", "art", fails=True).err


def test_stored_embeddings_need_no_pixels_torch_or_faiss(release, tree, tiny_siglip, tmp_path):
    stored = dgsplits.build(tree, tmp_path / "stored", model=tiny_siglip, embeddings=True, store_images=False)
    script = """
import sys, dgsplits
print(dgsplits.analysis.shift(sys.argv[1], target="toon").table["frechet"][0])
dgsplits.analysis.similarity(sys.argv[1], sys.argv[2], sources=True)
assert not {"torch", "faiss"} & set(sys.modules)
"""
    frechet = float(run_python("-c", script, stored.folder, tmp_path / "near").stdout)
    assert frechet == pytest.approx(shift(release, target="toon").table["frechet"][0], rel=0.01)
    near = dgsplits.verify(tmp_path / "near")
    expected = similarity(release, tmp_path / "encoded", sources=True).release.table()["source_similarity"]
    assert near.has_embeddings
    np.testing.assert_allclose(near.table()["source_similarity"], expected, atol=1e-3)
