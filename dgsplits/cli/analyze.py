"""Commands that analyse a release and its runs."""

import logging
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import dgsplits
from dgsplits.cli import options as shared
from dgsplits.cli.table import RunPlaces

if TYPE_CHECKING:
    from dgsplits.analysis import Finding

logger = logging.getLogger(__name__)
app = shared.group("Test the papers' hypotheses, each with a table and a figure.")
Figures = Annotated[
    str | None, Option("--figures", metavar="DIR", help="Write each figure (PNG, PDF) and table (CSV) here.")
]
Scores = Annotated[list[str] | None, Option("--score", metavar="COLUMN", help="Repeatable. Default: every score.")]
Runs = Annotated[list[str] | None, Option(metavar="RUNS", help="Runs, a pack, a Hub id or a table. Repeatable.")]
Predictions = Annotated[
    list[str] | None, Argument(metavar="[PREDICTIONS]...", help="Tables, runs, packs or Hub ids. Default: zero-shot.")
]


def present(finding: "Finding", figures: str | None) -> None:
    print(finding)
    if figures:
        logger.info("Wrote %s.", ", ".join(map(str, finding.save(figures))))


@app.command()
def curves(
    release: shared.ReleaseName,
    predictions: Predictions = None,
    config: shared.Config = None,
    score: Scores = None,
    bins: Annotated[int, Option(help="The number of bins, which have equal widths.")] = 10,
    equal_datasets: Annotated[bool, Option("--equal-datasets", help="Give each dataset the same weight.")] = False,
    class_order: shared.ClassOrder = None,
    partial: shared.Partial = False,
    figures: Figures = None,
) -> None:
    """Show accuracy in bins of each score.

    \b
    Example:
      dgsplits analyze curves pacs-siglip runs --figures figures
    """
    finding = dgsplits.analysis.accuracy_by_score(
        release,
        predictions or [],
        config=config,
        scores=score or [],
        bins=bins,
        equal_datasets=equal_datasets,
        class_order=class_order,
        partial=partial,
    )
    present(finding, figures)


@app.command()
def auroc(
    release: shared.ReleaseName,
    predictions: Predictions = None,
    config: shared.Config = None,
    score: Scores = None,
    class_order: shared.ClassOrder = None,
    partial: shared.Partial = False,
    figures: Figures = None,
) -> None:
    """Measure how well each score predicts a correct answer.

    \b
    Example:
      dgsplits analyze auroc pacs-siglip runs --score alignment_margin
    """
    finding = dgsplits.analysis.score_auroc(
        release, predictions or [], config=config, scores=score or [], class_order=class_order, partial=partial
    )
    present(finding, figures)


@app.command()
def gap(
    release: shared.ReleaseName,
    predictions: Predictions = None,
    config: shared.Config = None,
    class_order: shared.ClassOrder = None,
    partial: shared.Partial = False,
    thresholds: shared.Thresholds = None,
    figures: Figures = None,
) -> None:
    """Show how the IP-OOP gap changes with the threshold.

    \b
    Example:
      dgsplits analyze gap pacs-siglip runs --figures figures
    """
    finding = dgsplits.analysis.gap_by_threshold(
        release, predictions or [], config=config, class_order=class_order, partial=partial, thresholds=thresholds
    )
    present(finding, figures)


@app.command()
def calibration(
    release: shared.ReleaseName,
    predictions: Annotated[list[str], Argument(metavar="PREDICTIONS...", help="Tables, runs, packs or Hub ids.")],
    config: shared.Config = None,
    class_order: shared.ClassOrder = None,
    partial: shared.Partial = False,
    thresholds: shared.Thresholds = None,
    figures: Figures = None,
) -> None:
    """Show whether a model knows when it is wrong, on IP and OOP.

    \b
    Example:
      dgsplits analyze calibration pacs-siglip runs --figures figures
    """
    finding = dgsplits.analysis.calibration(
        release, predictions, config=config, class_order=class_order, partial=partial, thresholds=thresholds
    )
    present(finding, figures)


@app.command()
def confusion(
    release: shared.ReleaseName,
    predictions: Predictions = None,
    method: Annotated[str | None, Option(metavar="ROW", help="Show only this method.")] = None,
    config: shared.Config = None,
    class_order: shared.ClassOrder = None,
    partial: shared.Partial = False,
    thresholds: shared.Thresholds = None,
    figures: Figures = None,
) -> None:
    """Show which classes are taken for which, on IP and OOP.

    \b
    Example:
      dgsplits analyze confusion pacs-siglip runs --method erm --figures figures
    """
    finding = dgsplits.analysis.confusion(
        release,
        predictions or [],
        method=method,
        config=config,
        class_order=class_order,
        partial=partial,
        thresholds=thresholds,
    )
    present(finding, figures)


@app.command()
def controls(
    release: shared.ReleaseName,
    runs: Runs = None,
    control: Annotated[
        list[str] | None, Option(metavar="edges|MODEL", help="A learner to compare with. Repeatable; default edges.")
    ] = None,
    images: shared.Images = None,
    config: shared.Config = None,
    thresholds: shared.Thresholds = None,
    class_order: shared.ClassOrder = None,
    model: shared.MovedModel = None,
    out: Annotated[
        str | None, Option(metavar="FILE.json", help="Save the learners' predictions, for `report --controls`.")
    ] = None,
    figures: Figures = None,
) -> None:
    """Ask whether learners without the scorer's pretraining have the gap too.

    The scorer and the controls are one linear probe on their frozen features, with each domain held out in turn. The
    random split is one draw of the same sizes, for the first learner: one such interval in 20 leaves out 0.

    \b
    Example:
      dgsplits analyze controls pacs-siglip --thresholds matched --runs runs
    """
    finding = dgsplits.analysis.controls(
        release,
        runs or [],
        control=control or [],
        images=images,
        config=config,
        thresholds=thresholds,
        class_order=class_order,
        model=model,
        out=out,
    )
    present(finding, figures)


@app.command()
def agreement(
    release: shared.ReleaseName,
    other: Annotated[str, Argument(metavar="OTHER", help="The same images, split otherwise.")],
    config: shared.Config = None,
    figures: Figures = None,
) -> None:
    """Measure how far two splits of the same images agree.

    \b
    Example:
      dgsplits analyze agreement pacs-siglip releases/pacs-authors
    """
    present(dgsplits.analysis.split_agreement(release, other, config=config), figures)


@app.command()
def duplicates(
    release: shared.ReleaseName,
    config: shared.Config = None,
    threshold: Annotated[float, Option(help="The least cosine that counts as a near-duplicate.")] = 0.95,
    figures: Figures = None,
) -> None:
    """Count near-duplicates in the pretraining corpus.

    \b
    Example:
      dgsplits analyze duplicates releases/pacs-near --threshold 0.95
    """
    present(dgsplits.analysis.near_duplicates(release, config=config, threshold=threshold), figures)


@app.command()
def experiment(runs: RunPlaces, figures: Figures = None) -> None:
    """Show the result of one of the CWDG paper's four experiments.

    \b
    Example:
      dgsplits analyze experiment runs/transfer --figures figures
    """
    present(dgsplits.analysis.experiment(runs), figures)


def similarity(
    release: shared.ReleaseName,
    out: shared.Out,
    corpus: Annotated[
        str | None, Option(metavar="FOLDER|URL", help="Images, or clip-retrieval's embeddings, index or service.")
    ] = None,
    sources: Annotated[bool, Option("--sources", help="Add the similarity to the other domains.")] = False,
    model: Annotated[str | None, Option(metavar="M", help="The corpus's model. Default: the release's.")] = None,
    index_name: Annotated[str | None, Option(metavar="NAME", help="Which of a service's indices.")] = None,
    timeout: Annotated[float, Option(min=0.01, help="Seconds to wait for a service's answer.")] = 30.0,
    images: shared.Images = None,
    version: shared.Version = None,
    figures: Figures = None,
) -> None:
    """Add each image's nearest neighbour, as a new version.

    \b
    Example:
      dgsplits similarity releases/pacs --corpus pretraining-images --out releases/pacs-near
    """
    result = dgsplits.analysis.similarity(
        release,
        out,
        corpus=corpus,
        sources=sources,
        model=model,
        index_name=index_name,
        timeout=timeout,
        images=images,
        version=version,
    )
    present(result.finding, figures)
    print(f"Wrote version {result.release.version} to {out}.")


def index(
    corpus: Annotated[str, Argument(metavar="CORPUS", help="A folder of images, or clip-retrieval's embeddings.")],
    out: shared.Out,
    model: Annotated[str | None, Option(metavar="M", help="The model that embeds, or embedded, the corpus.")] = None,
    recall: Annotated[float, Option(help="The top-1 recall to reach.")] = 0.97,
) -> None:
    """Build an approximate index of a corpus, for `similarity`.

    \b
    Example:
      dgsplits index pretraining-images --model google/siglip-base-patch16-224 --out index
    """
    shared.print_json(dgsplits.analysis.index_corpus(corpus, out, model=model, recall=recall))


def shift(
    release: shared.ReleaseName,
    config: shared.Config = None,
    backbone: Annotated[str | None, Option(metavar="B", help="Default: the model that scored the release.")] = None,
    between: Annotated[
        str, Option(metavar="domains|splits", help="Give splits for a CWDG release's train and test.")
    ] = "domains",
    target: Annotated[str | None, Option(metavar="DOMAIN", help="Measure from the sources together to this.")] = None,
    source: Annotated[list[str] | None, Option(metavar="DOMAIN", help="Repeatable. Default: all the others.")] = None,
    images: shared.Images = None,
    figures: Figures = None,
) -> None:
    """Measure Frechet distance and MMD between domains or splits.

    \b
    Example:
      dgsplits shift pacs-siglip --target sketch
    """
    finding = dgsplits.analysis.shift(
        release, config=config, backbone=backbone, between=between, target=target, sources=source or [], images=images
    )
    present(finding, figures)


def report(
    release: shared.ReleaseName,
    out: shared.Page,
    runs: Runs = None,
    controls: Annotated[
        list[str] | None, Option(metavar="FILE.json", help="From `analyze controls --out`. One for each config.")
    ] = None,
    config: shared.Config = None,
    images: shared.Images = None,
    figures: Figures = None,
    thresholds: shared.Thresholds = None,
) -> None:
    """Write one offline HTML page about a release and its runs.

    \b
    Example:
      dgsplits report pacs-siglip --runs runs --out report.html
    """
    page = dgsplits.analysis.report(
        release,
        out,
        runs=runs or [],
        controls=controls or [],
        config=config,
        images=images,
        figures=figures,
        thresholds=thresholds,
    )
    print(f"Wrote {page}. Open it in a browser.")
