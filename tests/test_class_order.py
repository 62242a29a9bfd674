import pytest

from dgsplits import DgsplitsError
from dgsplits.evaluation.class_order import read_class_order
from tests.support.data import put


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("order.txt", b"", "holds nothing"),
        ("order.txt", b"0 cat\n1 dog\n", "holds '0 cat', '1 dog'"),
        ("order.csv", b"cat,dog\n", "holds 'cat,dog'"),
        ("order.yaml", b"names:\n  - cat\n  - dog\n", "holds 'names:'"),
        ("order.json", b"cat\ndog\n", "not valid JSON"),
        ("order.json", b'{"classes": ["cat", "dog"]}', "indices"),
        ("order.npy", b"\x93NUMPY", "NumPy"),
    ],
)
def test_a_bad_file_is_told_the_format(tmp_path, name, content, cause):
    with pytest.raises(DgsplitsError, match=f"{cause}.*one class name a line"):
        read_class_order(put(tmp_path / name, content), ["cat", "dog"])
