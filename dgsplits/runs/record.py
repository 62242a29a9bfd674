"""The content of a run's result.json."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, field_validator

from dgsplits._utils.files import json_digest
from dgsplits.metrics.caveats import Caveat, Kind
from dgsplits.metrics.score_caveats import OF_NUMBERS

FORMAT_VERSION = 4
OWN_NETWORK = "domainbed:own"  # the backbone of a hosted algorithm that builds its own network
ZERO_SHOT = "zero-shot"
Targets = tuple[str, ...]  # domains that were held out together, and whose official test rows are pooled
Selection = Literal["validation", "last", "leave-one-domain-out", "oracle", "test"]
Protocol = Literal["leave-one-domain-out", "cwdg", "given", "single-source"]
Combining = Literal["soup", "greedy-soup", "ensemble"]
FallBack = Literal["self-check", "error"]
TEST_SELECTIONS = ("test", "oracle")
# These change how a run is carried out and its result by no more than rounding, so a resumed run may change them.
EXECUTION_KEYS = ("workers", "report_to", "checkpoint_seconds", "keep_weights", "compile")
# What stands, among a run's nominal settings, for those that follow from its number of rows.
EPOCH_STEPS = "{} epochs"
SCALED = "scaled with the steps"


class Section(BaseModel, extra="allow", frozen=True):
    """Keys that no field names are kept, so that a record is written back whole."""


class PartScore(Section):
    accuracy: float | None
    rows: int
    small: bool


class Evaluation(Section):
    step: int
    validation_loss: float | None = None
    validation_accuracy: float | None = None
    test_accuracy: float | None = None


class RecordedSettings(Section):
    """Every resolved setting. Only those that readers of runs rely on are typed here."""

    recipe: str
    protocol: Protocol
    seed: int
    draw: int
    target: str | list[str] | None
    cells: list[str] | None
    overlap: Literal["drop", "keep"] = "keep"  # as before format 4, and in other code
    backbone: str
    frozen: bool
    prompt: list[str] | None
    bottleneck: int | None
    track_test: bool


class Labels(Section):
    """How a table names the run."""

    variant: str | None = None
    requested: dict[str, Any] = {}
    experiment: str | None = None
    inner_run: bool = False  # one of the runs by which leave-one-domain-out selection chooses
    # What stands for a setting that the search drew, or that follows from the number of rows.
    nominal: dict[str, Any] | None = None


class DataRecord(Section):
    kind: Literal["ipoop", "cwdg"]
    dataset: str
    config: str
    assignment: str | None
    rows_digest: str  # both are empty for totals that were imported without a release
    split_digest: str
    official_digest: str | None = None  # of the dataset's own splits, where the run follows them
    groups_digest: str | None = None
    release: str
    version: str
    scored_by: str | None
    known: str | None
    classes: list[str]
    domains: list[str]
    source_settings: dict[str, int | str] = {}
    sources: list[str]
    train_rows: int
    validation_rows: int
    test_rows: int
    test_rows_also_in_training: int
    overlap_rows_dropped: int = 0  # left out of training and validation, for copying a test image or sharing its group
    untrained_classes: list[str] = []  # those of the test rows that no training row has
    wording: dict[str, str] = {}  # of the classes, where the head starts from text


class ModelRecord(Section):
    """Enough to build the same network again."""

    name: str
    revision: str | None
    weights_digest: str | None
    feature_width: int
    image_size: int
    mean: list[float]
    std: list[float]
    channel_order: Literal["rgb", "bgr"] = "rgb"  # the mean and deviation are in the order of "rgb" even so
    preprocessing: dict[str, Any] | None = None
    stored_embeddings: str | None = None  # the precision in which a release's own embeddings were computed
    changed_by: list[str] = []  # the parts whose `change_network` must be repeated
    probe_outputs: list[float] | None = None  # of a changed network, on a fixed input
    reload_fault: str | None = None  # why the saved weights do not give the scored outputs


class CodeRecord(Section):
    dgsplits: str
    source_digest: str
    device: str
    processes: int
    plugins: dict[str, str] = {}  # from a method of the user's own to the digest of its code


class Cost(Section):
    """What training took. It is no part of a run's identity."""

    device: str  # like `route`, several joined by " + " if it was resumed on another
    seconds: float  # of its steps, evaluations and checkpoints
    compile_seconds: float = 0.0  # of compiling and its self-check, which `seconds` leaves out
    peak_memory: int | None  # in bytes: what torch reserved on a GPU, or else the most that the process has held
    shared_by: int = 1  # the runs that these steps served, each of which records all of their cost
    route: str = "plain"  # of the backbone's training pass
    fell_back: FallBack | None = None  # why `compile=auto` gave up a faster route


class Member(Section):
    """One of the runs that were combined."""

    folder: str
    method: str
    weights_digest: str  # of its saved weights
    is_kept: bool  # a greedy soup leaves some out
    settings: RecordedSettings
    model: ModelRecord


class Combination(Section):
    how: Combining
    members: list[Member]


class Origin(Section):
    """Where an imported run comes from."""

    format: Literal["predictions", "domainbed", "swad"]  # MIRO's files are SWAD's
    source: str
    has_predictions: bool = True  # or else its `domains` hold only an accuracy on `all`, with 0 for unknown `rows`
    draws: list[int] = [0]  # of the search that it won
    logs: list[str] = []  # digests of the runs among which it was selected
    weights: str | None = None  # the file that its predictions were made from


class StoredCaveat(Section):
    code: str
    text: str
    count: int = 0
    names: list[str] = []

    @field_validator("code")
    @classmethod
    def _is_known(cls, code: str) -> str:
        if code.upper() not in Kind.__members__:
            raise ValueError(f"no caveat has the code {code!r}")
        return code


class RunRecord(Section):
    """The metric's keys stand at the top level, beside these."""

    format_version: int
    method: str
    all_accuracy: float
    all_rows: int
    domains: dict[str, dict[str, PartScore]]
    selection: Selection | Literal["unknown"]
    selected_on_test: bool
    frozen: bool  # trained on embeddings, and so not in the papers' setting
    selected_step: int
    selection_score: float | None
    selected_before_start: list[str] = []  # the parts that had not yet begun to act at the selected step
    caveats: list[StoredCaveat] = []
    history: list[Evaluation]
    averaging: dict[str, Any] | None
    fitted: dict[str, Any] | None = None  # what a method chose or learnt from the validation rows themselves
    adaptation: str | None = None  # the part that went on learning from the test images, without their labels
    combination: Combination | None = None
    imported: Origin | None = None
    settings: RecordedSettings
    labels: Labels
    data: DataRecord
    model: ModelRecord
    code: CodeRecord
    cost: Cost | None = None  # of a run whose every step was trained here, since format 4
    scores_digest: str | None = None  # see `digest_of_scores`
    files: dict[str, str] = {}  # digests of the folder's other files

    @property
    def is_cwdg(self) -> bool:
        return self.settings.protocol == "cwdg"

    @property
    def has_predictions(self) -> bool:
        return self.imported is None or self.imported.has_predictions

    @property
    def is_pooled(self) -> bool:
        """Whether its number is over all its test rows at once, not a mean over domains."""
        return self.settings.protocol not in ("leave-one-domain-out", "single-source")

    @property
    def pooled_targets(self) -> Targets:
        """Empty unless it follows the official splits with some domains held out."""
        target = self.settings.target
        if self.settings.protocol != "given" or not target:
            return ()
        return (target,) if isinstance(target, str) else tuple(sorted(target))

    @property
    def trained_on_target(self) -> bool:
        methods = [member.method for member in self.combination.members] if self.combination else [self.method]
        return any("oracle" in method.split("+") for method in methods)

    @property
    def saw_target(self) -> bool:
        return self.selected_on_test or self.trained_on_target or self.adaptation is not None

    def own_caveats(self) -> list[Caveat]:
        """Those of how it was made, which hold on any split."""
        caveats = (Caveat.from_dict(stored.model_dump()) for stored in self.caveats)
        return [caveat for caveat in caveats if caveat.kind not in OF_NUMBERS]

    def as_dict(self) -> dict[str, Any]:
        """The content of result.json."""
        return self.model_dump(exclude_unset=True)


def digest_of_scores(result: Mapping[str, Any]) -> str:
    """Covers the numbers of a result, since a changed digit leaves its JSON valid."""
    numbers = {key: value for key, value in result.items() if isinstance(value, float)}
    tables = [result.get(key) for key in ("domains", "intervals", "history", "given")]
    if result.get("format_version", 0) >= 3:
        tables += [result.get(key) for key in ("pooled", "caveats")]
    return json_digest([numbers, *tables])
