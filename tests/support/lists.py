"""Made-up lists of files, spelt as the published lists of four known datasets are."""

from dgsplits.sources.known import known_datasets
from tests.support.data import put

_NUMBERS = (3, 14)


def _pacs():
    """Its classes count from 1, and a test list repeats the other two."""

    def lines(numbers):
        classes = enumerate(known_datasets()["pacs"].classes, 1)
        return [(f"photo/{name}/056_{number:04}.jpg", index) for index, name in classes for number in numbers]

    splits = {"train": _NUMBERS[:1], "crossval": _NUMBERS[1:], "test": _NUMBERS}
    return {f"photo_{split}_kfold.txt": lines(numbers) for split, numbers in splits.items()}


def _office_home():
    """Its classes are not in sorted order, a file's name recurs in each folder, and one domain is spelt otherwise."""
    classes = ("Drill", "Exit_Sign", "Alarm_Clock", "TV", "Postit_Notes")
    return {
        f"{domain}.txt": [
            (f"./{domain}/{name}/{number:05}.jpg", index) for index, name in enumerate(classes) for number in _NUMBERS
        ]
        for domain in ("Art", "Clipart", "Product", "Real_World")
    }


def _domain_net():
    """Its indices have holes, as only some of its 345 classes are here."""
    classes = {0: "aircraft_carrier", 6: "ant", 307: "The_Eiffel_Tower"}
    return {
        f"clipart_{split}.txt": [
            (f"clipart/{name}/clipart_{index + 1:03}_{number:06}.jpg", index) for index, name in classes.items()
        ]
        for split, number in zip(("train", "test"), _NUMBERS, strict=True)
    }


def _terra_incognita():
    """It says `landscape` for the class `empty`."""
    classes = {0: "coyote", 1: "dog", 4: "opossum", 9: "landscape"}
    return {
        f"location_{place}.txt": [
            (f"location_{place}/{name}/{place:04}{index:02}{number:02}-0a1b-2c3d.jpg", index)
            for index, name in classes.items()
            for number in _NUMBERS
        ]
        for place in (38, 43, 46, 100)
    }


_LISTS = {"pacs": _pacs, "office_home": _office_home, "domain_net": _domain_net, "terra_incognita": _terra_incognita}


def write_lists(dataset, folder):
    """Returns each list's file, with the paths that it names."""
    written = {}
    for name, lines in _LISTS[dataset]().items():
        file = put(folder / name, "".join(f"{path} {index}\n" for path, index in lines).encode())
        written[file] = {path.removeprefix("./") for path, _ in lines}
    return written


def listed_paths(dataset, folder):
    return set().union(*write_lists(dataset, folder).values())
