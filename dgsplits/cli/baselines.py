"""Commands that train baselines."""

import logging
from typing import Annotated

import typer
from typer import Argument, Option

import dgsplits
from dgsplits.cli import options as shared
from dgsplits.cli.help import GroupedFlags
from dgsplits.errors import DgsplitsError

logger = logging.getLogger(__name__)
app = shared.group("Train the baselines of both papers.")
Plugins = Annotated[list[str] | None, Option("--plugin", metavar="FILE.py", help="Your own methods. Repeatable.")]
Domainbed = Annotated[
    str | None, Option("--domainbed", metavar="CHECKOUT", help="Your DomainBed, for the methods domainbed:NAME.")
]


def _load(plugins: list[str] | None, domainbed: str | None = None) -> None:
    from dgsplits.baselines.methods.registry import load_plugins

    load_plugins(plugins or [], domainbed)


@app.command("list")
def list_methods(json: shared.Json = False, plugin: Plugins = None, domainbed: Domainbed = None) -> None:
    """Show each method with its paper and its settings.

    The recipe, the dataset and --steps change some of these defaults. A run's result.json has those that it used.

    \b
    Example:
      dgsplits baselines list
    """
    _load(plugin)
    methods = dgsplits.baselines.list_methods(domainbed=domainbed)
    if json:
        shared.print_json(methods)
        return
    for method in methods:
        print(f"{method['name']:<13} {method['part']:<11} {method['paper']}")
        if method["settings"]:
            print(" " * 26 + " ".join(f"{key}={value}" for key, value in method["settings"].items()))


@app.command(cls=GroupedFlags)
def train(
    release: shared.ReleaseName,
    method: Annotated[str, Option(metavar="M", help="A name from `baselines list`, or several joined by +.")],
    out: shared.Out,
    config: shared.Config = None,
    target: Annotated[list[str] | None, Option(metavar="DOMAIN", help="The domain to hold out. Repeatable.")] = None,
    backbone: Annotated[str | None, Option(metavar="B", help="Default: the model that scored the release.")] = None,
    recipe: Annotated[
        str | None, Option(metavar="ipoop|cwdg|domainbed|wilds", help="Default: by the kind of release.")
    ] = None,
    steps: Annotated[int | None, Option(help="Default: the recipe's.")] = None,
    batch_size: Annotated[int | None, Option(help="Per source domain, unless sampling mixes them.")] = None,
    image_size: Annotated[int | None, Option(help="Default: the backbone's.")] = None,
    eval_every: Annotated[int | None, Option(help="Steps between evaluations.")] = None,
    seed: Annotated[int | None, Option(help="Default: 0.")] = None,
    init: Annotated[str | None, Option(metavar="pretrained|random", help="Default: pretrained.")] = None,
    frozen: Annotated[bool, Option("--frozen", help="Train only an adapter and a head, on cached embeddings.")] = False,
    set: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Any other setting. Repeatable.")] = None,
    images: shared.Images = None,
    plugin: Plugins = None,
    domainbed: Domainbed = None,
    json: shared.Json = False,
) -> None:
    """Train one method, or resume it.

    \b
    Example:
      dgsplits baselines train pacs-siglip --method swad --target sketch --frozen --steps 500 --out runs/swad
    """
    from dgsplits.baselines import processes
    from dgsplits.metrics.display import format_scores

    _load(plugin, domainbed)
    flags = {
        "target": target[0] if target and len(target) == 1 else target or None,
        "backbone": backbone,
        "recipe": recipe,
        "steps": steps,
        "batch_size": batch_size,
        "image_size": image_size,
        "eval_every": eval_every,
        "seed": seed,
        "init": init,
        "frozen": frozen or None,
    }
    given = {key: value for key, value in flags.items() if value is not None}
    settings = shared.pairs("--set", set)
    if twice := given.keys() & settings.keys():
        raise DgsplitsError(f"{twice.pop()} is given both by its flag and by --set. Keep one.")
    result = dgsplits.baselines.train(release, method, out, config=config, images=images, settings=settings | given)
    if processes.rank() == 0 and json:
        shared.print_json(result)
    elif processes.rank() == 0:
        print(f"{result['method']}: step {result['selected_step']}, selection by {result['selection']}, in {out}")
        print(format_scores(result))
    processes.leave()


@app.command()
def sweep(
    file: Annotated[str, Argument(metavar="FILE", help="A sweep file.")],
    out: shared.Out,
    release: Annotated[str | None, Option("--release", metavar="RELEASE", help="In place of the file's.")] = None,
    set: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="In place of the file's. Repeatable.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List and check the runs; train none.")] = False,
    jobs: Annotated[int | None, Option(min=1, help="Runs at once. Default: one for each GPU.")] = None,
    ray: shared.Ray = None,
    images: shared.Images = None,
    plugin: Plugins = None,
    domainbed: Domainbed = None,
) -> None:
    """Run, or resume, every run of a sweep file.

    \b
    Example:
      dgsplits baselines sweep quick.yaml --out runs/quick
    """
    settings = shared.pairs("--set", set)
    if dry_run:
        from dgsplits.baselines.sweeps.dry_run import dry_run as rehearse

        _load(plugin, domainbed)
        found = rehearse(file, out, release, settings, images)
        print("\n".join(found.folders))
        logger.info("%d run(s).", len(found.folders) - len(found.refused))
        found.raise_refusals()
        return
    result = dgsplits.baselines.sweep(
        file,
        out,
        release=release,
        settings=settings,
        images=images,
        plugins=plugin or [],
        domainbed=domainbed,
        jobs=jobs,
        ray=ray,
    )
    print(result)
    if result.failed:
        raise typer.Exit(1)
    shared.print_next("baselines", "table", out)


@app.command()
def combine(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Finished runs, or folders that hold them.")],
    how: Annotated[str, Option(metavar="soup|greedy-soup|ensemble", help="A soup averages weights, not logits.")],
    out: shared.Out,
    release: Annotated[
        str | None,
        Option(
            "--release",
            metavar="RELEASE",
            help="The release to score on, if the runs' own has moved or their splits differ.",
        ),
    ] = None,
    images: shared.Images = None,
    plugin: Plugins = None,
    domainbed: Domainbed = None,
    json: shared.Json = False,
) -> None:
    """Make one run out of several, by averaging their weights or their outputs.

    \b
    Example:
      dgsplits baselines combine runs/a runs/b --how soup --out runs/soup
    """
    from dgsplits.metrics.display import format_scores

    result = dgsplits.baselines.combine(
        runs, how, out, release=release, images=images, plugins=plugin or [], domainbed=domainbed
    )
    if json:
        shared.print_json(result)
        return
    kept = sum(member["is_kept"] for member in result["combination"]["members"])
    print(f"{result['method']}: {kept} kept, in {out}")
    print(format_scores(result))
