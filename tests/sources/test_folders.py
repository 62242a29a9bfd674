import io
import shutil
import tarfile
import zipfile
from itertools import product

import pytest

from dgsplits import DgsplitsError
from dgsplits._utils.names import name_key
from tests.support.data import encoded, make_tree, picture, put, read_source, rows_of


@pytest.fixture
def clean(tmp_path):
    return make_tree(tmp_path / "clean", classes=("Alarm_Clock", "café au lait", "train"))


def test_litter_wrappers_and_links_change_nothing(clean, tmp_path):
    messy = shutil.copytree(clean, tmp_path / "outer" / "download" / "data")
    for litter in (".DS_Store", "art/Thumbs.db", "art/train/._0.png", "art/notes.txt", "art/train/README", "Thumbs.db"):
        put(messy / litter, b"junk")
    put(messy / "art" / ".ipynb_checkpoints" / "0.png")
    put(tmp_path / "outer" / "__MACOSX" / "art" / "train" / "0.png")
    (messy / "photo").rename(tmp_path / "elsewhere")
    (messy / "photo").symlink_to(tmp_path / "elsewhere")
    (messy / "art" / "circle").symlink_to(messy)
    (messy / "toon" / "Alarm_Clock").rename(messy / "toon" / "alarm-clock")
    (messy / "art" / "café au lait").rename(messy / "art" / "cafe\u0301 au lait")
    assert rows_of(tmp_path / "outer") == rows_of(clean)


def test_images_are_found_whatever_their_extension(clean):
    for name in ("A.PNG", "b.dat", "c"):
        put(clean / "art" / "train" / name)
    assert {"art/train/A.PNG", "art/train/b.dat", "art/train/c"} <= set(read_source(clean).rows["id"])


def test_a_missing_class_warns_and_shifts_no_label(clean, caplog):
    before = rows_of(clean)
    shutil.rmtree(clean / "art" / "Alarm_Clock")
    assert rows_of(clean) == [row for row in before if not row[0].startswith("art/Alarm")]
    assert "art lacks 'Alarm_Clock'" in caplog.text


def test_domains_that_share_no_class_need_a_mapping(tmp_path):
    make_tree(make_tree(tmp_path, ["en"], ["cat", "dog"]), ["de"], ["Katze", "Hund"])
    with pytest.raises(DgsplitsError, match=r"shares no class.*--rename"):
        read_source(tmp_path)
    assert set(read_source(tmp_path, rename={"Katze": "cat", "hund": "dog"}).rows["label"]) == {"cat", "dog"}
    with pytest.raises(DgsplitsError, match="no source has: 'Maus'"):
        read_source(tmp_path, rename={"Katze": "cat", "Maus": "mouse"})


def test_numbers_that_differ_by_a_sign_or_a_dash_stay_apart():
    assert len({name_key(name) for name in ("15", "-15", "1-5", "+15")}) == 4
    assert len({name_key(name) for name in ("Real World", "real_world", "RealWorld")}) == 1


def test_every_bad_file_is_named_or_listed(clean):
    expected = rows_of(clean)
    put(clean / "art" / "train" / "empty.png", b"")
    put(clean / "photo" / "train" / "cut.png", (clean / "art" / "train" / "0.png").read_bytes()[:90])
    put(clean / "toon" / "train" / "phone.heic", b"ftypheic")
    put(clean / "art" / "stray.png")
    (clean / "art" / "train" / "gone.png").symlink_to("nowhere")
    with pytest.raises(DgsplitsError, match="5 file") as refusal:
        read_source(clean)
    skipped = read_source(clean, skip_bad=True).skipped
    for name in ("empty.png", "cut.png", "phone.heic", "stray.png", "gone.png"):
        assert name in str(refusal.value) and name in str(skipped)
    assert rows_of(clean, skip_bad=True) == expected


def test_identical_files_are_kept_and_reported(clean, caplog):
    for copy in ("photo/train/copy.png", "art/Alarm_Clock/copy.png"):
        shutil.copy(clean / "art" / "train" / "0.png", clean / copy)
    assert read_source(clean).duplicates == [["art/Alarm_Clock/copy.png", "art/train/0.png", "photo/train/copy.png"]]
    assert "several domains" in caplog.text and "several labels" in caplog.text


def test_wrong_depths_are_refused(clean, tmp_path):
    shutil.copytree(clean, tmp_path / "second")
    for folder in (clean / "art", tmp_path):
        with pytest.raises(DgsplitsError, match="<domain>/<class>/<image>"):
            read_source(folder)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_archives_equal_their_folder(clean, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "bundle", kind, tmp_path, "clean")
    assert rows_of(archive) == rows_of(clean)


def test_a_tar_cut_between_two_files_is_refused(clean, tmp_path):
    archive = tmp_path / shutil.make_archive(tmp_path / "bundle", "tar", clean)
    with tarfile.open(archive) as bundle:
        end = bundle.getmembers()[-1].offset
    archive.write_bytes(archive.read_bytes()[:end])
    with pytest.raises(DgsplitsError, match="ends early"):
        read_source(archive)


def test_archives_cannot_reach_outside_their_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as bundle:
        bundle.writestr("../escaped.png", b"x")
    with tarfile.open(tmp_path / "b.tar", "w") as bundle:
        link = tarfile.TarInfo("art/red/link.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(put(tmp_path / "private.png"))
        bundle.addfile(link, io.BytesIO())
    for name in ("a.zip", "b.tar"):
        with pytest.raises(DgsplitsError, match="outside its folder"):
            read_source(tmp_path / name)


def test_files_that_are_not_read_are_counted_whatever_their_extension(clean, caplog):
    for name in ("brain.nii.gz", "star.fits", "IM0001", "cube.npy", "README"):
        put(clean / "art" / "train" / name, b"SIMPLE  =")
    put(clean / "art" / "train" / "bitmap.dib", encoded(picture(), "BMP"))
    source = read_source(clean)
    assert source.settings["files_not_read"] == 4 and "star.fits" in caplog.text
    assert "art/train/bitmap.dib" in source.rows["id"]
    put(clean / "art" / "train" / "scan.IMA", bytes(128) + b"DICM")
    with pytest.raises(DgsplitsError, match=r"scan\.IMA"):
        read_source(clean)


@pytest.mark.parametrize("wrapper", ["", "set/images/"])
def test_documents_are_counted_in_class_folders_but_not_above_them(tmp_path, caplog, wrapper):
    data = make_tree(tmp_path / wrapper)
    for note in (tmp_path / "paper.pdf", data / "labels.csv", data / "art" / "notes.txt", data / "art/red/README.md"):
        put(note, b"words")
    put(tmp_path / "splits" / "1" / "art_train.txt", b"art/red/0.png 0\n")
    assert "files_not_read" not in read_source(tmp_path).settings
    for name in ("red/scan.pdf", "red/ink.xml", "red/heat.csv", "red/more/heat.txt.gz", "only_pdfs/0.pdf"):
        put(data / "art" / name, b"1,2")
    assert read_source(tmp_path).settings["files_not_read"] == 5 and "scan.pdf" in caplog.text


@pytest.mark.parametrize(
    "pattern",
    [
        "{domain}/{label}/images",
        "{domain}/{label}/JPEGImages",
        "{domain}/{label}/{label}",
        "{domain}/{label}/{split}",
        "{domain}/{domain}/{label}",
        "{doubled_once}/{label}",
        "set/set/{split}/{domain}/{domain}/{label}/images",
        "{domain}/images/{split}/{label}",
    ],
)
def test_levels_that_name_neither_domain_nor_class_change_nothing(clean, tmp_path, caplog, pattern):
    expected = rows_of(clean)
    for name, _, label, domain in expected:
        split = "train" if name.endswith("0.png") else "test"
        doubled_once = "art/art" if domain == "art" else domain
        folder = pattern.format(domain=domain, label=label, split=split, doubled_once=doubled_once)
        put(tmp_path / "other" / folder / name[-5:], (clean / name).read_bytes())
    assert rows_of(tmp_path / "other") == expected
    assert ("source_split" in read_source(tmp_path / "other").rows) == ("{split}" in pattern)
    assert bool(caplog.text) == ("{split}/{domain}" in pattern)


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}/{label}/take{take}",
        "train/{label}/{take}",
        "set/{split}/{label}/{take}/images",
        "{label}/{split}/seq_0{take}",
        "{label}/Video{take}",
    ],
)
def test_classes_that_may_have_been_read_as_domains_are_shown(tmp_path, caplog, pattern):
    for split, label, take in product(("train", "test"), ("cat", "dog"), "12"):
        put(tmp_path / pattern.format(split=split, label=label, take=take) / f"{split}.png")
    read_source(tmp_path)
    assert "the domains 'cat', 'dog' and the classes" in caplog.text and "--group-column" in caplog.text


@pytest.mark.parametrize("classes", [("0", "1"), ("n01440764", "n01443537"), ("mp3", "ak47")])
def test_digits_and_wordnet_ids_are_not_taken_for_sequences(tmp_path, caplog, classes):
    read_source(make_tree(tmp_path, classes=classes))
    assert not caplog.text


def test_the_domains_of_a_known_dataset_are_not_in_doubt(tmp_path, caplog):
    make_tree(tmp_path / "train", ("art_painting", "cartoon", "photo", "sketch"), ("dog", "horse"))
    read_source(tmp_path)
    assert "--group-column" not in caplog.text


def test_a_domain_may_have_one_class_of_its_own_name(tmp_path):
    make_tree(make_tree(tmp_path, ["land"], ["land", "water"]), ["water"], ["water"])
    assert "water/water/0.png" in read_source(tmp_path).rows["id"]


def test_named_folders_below_every_class_are_ambiguous(tmp_path):
    for patient, folder in enumerate(("a/ill", "a/well", "b/ill", "b/well")):
        put(tmp_path / folder / f"patient{patient}" / "0.png")
    with pytest.raises(DgsplitsError, match=r"a level too many.*patients"):
        read_source(tmp_path)


@pytest.mark.parametrize(
    ("offset", "value", "cause"), [(10, 9, "Deflate64"), (10, 98, "method 98"), (8, 1, "password")]
)
def test_a_sound_zip_that_cannot_be_unpacked_is_not_called_damaged(tmp_path, offset, value, cause):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as bundle:
        bundle.writestr("art/red/0.png", b"x")
    data = bytearray((tmp_path / "a.zip").read_bytes())
    data[data.index(b"PK\1\2") + offset] = value
    with pytest.raises(DgsplitsError, match=f"{cause}.*Unpack it"):
        read_source(put(tmp_path / "a.zip", data))


def test_names_in_a_legacy_encoding_are_not_garbled_in_silence(tmp_path, caplog):
    tree = make_tree(tmp_path / "data", classes=("QQQQ", "dog"))
    with open(shutil.make_archive(tmp_path / "a", "zip", tree), "rb") as file:
        read_source(put(tmp_path / "gbk.zip", file.read().replace(b"QQQQ", "猴子".encode("gbk"))))
    assert "--metadata-encoding" in caplog.text
    with tarfile.open(tmp_path / "gbk.tar", "w", format=tarfile.GNU_FORMAT, encoding="gbk") as bundle:
        bundle.add(tree, "猴子")
    with pytest.raises(DgsplitsError, match=r"gbk\.tar has file names in another encoding"):
        read_source(tmp_path / "gbk.tar")
