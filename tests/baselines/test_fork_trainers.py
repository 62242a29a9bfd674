"""What a fork's trainer gives its class, and does to it: each is followed, refused, or a caveat of the run."""

import pytest

from dgsplits import DgsplitsError
from dgsplits.baselines import sweep, table, train
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.hosting.checkout import open_checkout
from dgsplits.baselines.modeling.assembly import task_of
from dgsplits.baselines.sweeps.planning import unbuilt_facts
from dgsplits.baselines.training.caveats import foreseen_caveats
from tests.support.domainbed import CHECKOUT, SWAD_CHECKOUT, checkout_with
from tests.support.sweeps import sweep_file

SHORT = {"target": "art", "steps": 2, "eval_every": 2, "image_size": 16, "workers": 0}
MINE = """
class Mine(ERM):
    on = False

    def __init__(it, shape, classes, domains, hparams, weight=0.0):
        super().__init__(shape, classes, domains, hparams)
        it.scheduler, it.weight, it.best = None, weight, 0

    def begin(it):
        it.on = True

    def descend(it, loss):
        pull = it.weight + it.hparams.get("beta", 0) + it.on
        return super().descend(loss + pull * it.classifier.weight.abs().sum())
"""
TRAINER = """
def slow(optimizer, name="cosine"):
    name = name.lower()
    if name == "cosine":
        return Cosine(optimizer)
    return LambdaLR(optimizer, lambda step: 1.0)

def halve(optimizer):
    for group in optimizer.param_groups:
        group["lr"] /= 2

def train(args, hparams, quant):
    algorithm_class = algorithms.get_algorithm_class(args.algorithm)
    algorithm = algorithm_class((3, 16, 16), 3, 2, hparams{more})
    for step, batch in enumerate(batches):
        algorithm.update(batch, None)
        {does}

if __name__ == "__main__":
    parser.add_argument("--output_dir", default="out")
    parser.add_argument("--quant", type=int, default="0")
    parser.add_argument("--weight", type=float, default=1.0)
    parser.add_argument("--share", "-s", type=float, default=3 / 4)
    hparams = hparams_registry.default_hparams(args.algorithm, args.dataset)
    {gives}
    train(args, hparams, quant=args.quant)
"""


@pytest.fixture
def fork(tmp_path):
    def write(does="", gives="", more="", source=MINE, script="train.py"):
        folder = checkout_with(tmp_path / "fork", source)
        (folder / script).write_text(TRAINER.format(does=does, gives=gives, more=more))
        return folder

    return write


@pytest.fixture
def spec(release):
    def resolved(folder, name="Mine", **settings):
        open_checkout(folder)
        return resolve(release, None, f"domainbed:{name}", SHORT | settings)

    return resolved


@pytest.fixture
def run(release, tmp_path):
    def trained(folder, out="run", name="Mine", **settings):
        return train(release, f"domainbed:{name}", tmp_path / out, domainbed=folder, settings=SHORT | settings)

    return trained


def caveats_of(spec):
    return {caveat.code: caveat.names for caveat in foreseen_caveats(spec)}


def built(spec):
    hosted = spec.method.hosted
    return hosted.host(None, spec.settings, spec.options[hosted.name], (3, 16, 16), task_of(spec)).algorithm


@pytest.mark.parametrize(
    ("does", "named"),
    [
        ("algorithm.scheduler.step()", "scheduler.step"),
        ("algorithm.network[0].prune()", "network.prune"),
        ("algorithm.featurizer.requires_grad_(False)", "featurizer.requires_grad_"),
        ("algorithm.on = True", "`on`"),
        ("algorithm.module.begin()", "`begin`"),
        ("setattr(algorithm, 'on', True)", "`on`"),
        ("algorithm.optimizer.param_groups[0]['lr'] = 0", "optimizer.param_groups"),
        ("for group in algorithm.optimizer.param_groups: group['lr'] *= 0.1", "optimizer.param_groups"),
        ("for p in algorithm.featurizer.parameters(): p.requires_grad = False", "requires_grad"),
        ("schedule = algorithm.scheduler; schedule.step()", "scheduler.step"),
        ("halve(algorithm.optimizer)", "optimizer.param_groups"),
        ("hparams['beta'] = step / 100", "`beta`"),
        ("algorithm = quantized(algorithm, 8)", "rebuilt"),
    ],
)
def test_a_class_that_its_trainer_changes_is_refused(does, named, fork, spec):
    with pytest.raises(DgsplitsError, match=rf"{named}.* at train.py:\d+"):
        spec(fork(does))


@pytest.mark.parametrize(
    "does",
    [
        "print(float(algorithm.optimizer.param_groups[0]['lr']), algorithm.scheduler.get_last_lr())",
        "algorithm = algorithm.to(device); algorithm.network = nn.DataParallel(algorithm.network)",
        "algorithm.best = hparams['logged'] = 1; algorithm.of_another_class.step()",
        "algorithm.load_state_dict(saved); algorithm.optimizer.load_state_dict(saved)",
        "part = algorithm.featurizer; part = Other(); part.prune()",
        "schedule = slow(algorithm.optimizer, 'Const')",
        "log['size'] = algorithm.classifier.weight.norm().item()",
        "log = {'lr': rate}; log['lr'] = rate; log['beta'] = hparams.get('beta')",
        "for layer in others: layer.beta = 0.1",
    ],
)
def test_what_changes_nothing_is_no_caveat(does, fork, spec):
    assert not caveats_of(spec(fork(does)))


@pytest.mark.parametrize(
    "does",
    [
        "if step == 9 and quant == 1: algorithm = quantized(algorithm)",
        "if args.quant: algorithm.on = True",
        "schedule = slow(algorithm.optimizer, 'Cosine')",
        "count = algorithm.featurizer.prune()",
        "size = algorithm.classifier.weight.mul_(2)",
        "self.algorithm.begin()",
        "count = wrapped.inner.begin()",
        "hook = getattr(algorithm, 'begin', None)",
        "hook = algorithm.begin",
        "model.renew_optimizer()",
        "model.on = True",
    ],
)
def test_what_its_trainer_may_do_is_a_caveat(does, fork, spec):
    assert set(caveats_of(spec(fork(does)))) == {"hosted_in_part"}


def test_one_plain_trainer_is_enough_and_the_other_is_a_caveat_of_the_table(fork, run, spec, tmp_path):
    fork("algorithm.begin()", script="train_more.py")
    (caveat,) = (caveat for caveat in run(fork())["caveats"] if caveat["code"] == "hosted_in_part")
    assert caveat["names"] == ["`begin` at train_more.py:17"]
    assert "hosted_in_part" in {caveat.code for caveat in table(tmp_path / "run").caveats}
    assert not caveats_of(spec(fork(), "ERM"))


def test_a_default_that_only_one_of_its_trainers_replaces_is_a_caveat(fork, spec):
    fork(gives="hparams['lr'] = args.share", script="train_more.py")
    assert set(caveats_of(spec(fork()))) == {"hosted_in_part"}
    assert not caveats_of(spec(fork(), lr=0.75))


@pytest.mark.parametrize("more", [", weight=args.weight", ", args.weight"])
def test_a_flag_reaches_the_constructor_and_is_a_setting(more, fork, spec):
    assert built(spec(fork(more=more))).weight == 1
    assert built(spec(fork(more=more), **{"domainbed.weight": 3})).weight == 3
    assert not caveats_of(spec(fork(more=more), "ERM"))


def test_a_constructors_flag_is_recorded_and_an_unknown_argument_is_refused(fork, run, spec):
    assert run(fork(more=", args.weight"), **{"domainbed.weight": 3})["settings"]["domainbed.weight"] == 3
    with pytest.raises(DgsplitsError, match="class_weights"):
        spec(fork(more=", weight=class_weights"))


@pytest.mark.parametrize(
    "gives",
    [
        "parser.add_argument('--half', default=0.5); parser.set_defaults(half=0.75); hparams['beta'] = args.half",
        """parser.add_argument("--more", default='{"beta": 0.75}'); hparams.update(json.loads(args.more))""",
        "hparams.update(vars(args))",
        "hparams.update(beta=args.share)",
        "hparams |= vars(args)",
        "hparams = {**hparams, **vars(args)}",
        "for key, value in vars(args).items(): hparams[key] = value",
    ],
)
def test_flags_that_are_merged_into_hparams_reach_the_class(gives, fork, spec):
    gives = f"parser.add_argument('--beta', default=0.75)\n    {gives}"
    plain = spec(fork(gives=gives))
    assert built(plain).hparams["beta"] == 0.75 and "domainbed.output_dir" not in plain.flat_settings()
    assert not caveats_of(plain)
    assert built(spec(fork(gives=gives), **{"domainbed.beta": 2})).hparams["beta"] == 2


@pytest.mark.parametrize(
    "gives",
    [
        "share = args.share; hparams['beta'] = share",
        "def add(given): given['beta'] = args.share\n    add(hparams)",
        "def add(given): given.beta = args.share\n    add(hparams)",
        "more = {'beta': 2}; hparams.update(more)",
        "hparams.setdefault('beta', BETA)",
        "hparams.update(load('more.json'))",
    ],
)
def test_a_value_that_cannot_be_followed_must_be_given(gives, fork, spec):
    folder = fork(gives=gives)
    (folder / "more.json").write_text('{"beta": 2}')
    with pytest.raises(DgsplitsError, match=r"--set domainbed\.beta="):
        spec(folder)
    given = spec(folder, **{"domainbed.beta": 3})
    assert built(given).hparams["beta"] == 3 and not caveats_of(given)
    assert not caveats_of(spec(folder, "ERM"))


@pytest.mark.parametrize(
    ("gives", "setting"),
    [
        ("hparams['lr'] *= 2", "lr"),
        ("args.share = measured; hparams['beta'] = args.share", "domainbed.beta"),
        ("hparams.update({'lr': RATE})", "lr"),
        ("def add(given): given['lr'] = 0.5\n    add(hparams)", "lr"),
        ("parser.add_argument('--beta', default=2); merge(hparams, args)", "domainbed.beta"),
    ],
)
def test_a_value_that_its_fork_may_replace_is_a_caveat_until_it_is_set(gives, setting, fork, spec):
    assert set(caveats_of(spec(fork(gives=gives)))) == {"hosted_in_part"}
    assert not caveats_of(spec(fork(gives=gives), **{setting: 0.25}))


def test_a_part_that_only_other_code_uses_is_a_caveat(fork, spec):
    source = CONSTRUCTS.format(line="self.schedule = list()")
    assert set(caveats_of(spec(fork("self.model.schedule.step()", source=source)))) == {"hosted_in_part"}


def test_a_fork_without_a_known_trainer_is_a_caveat(fork, spec):
    folder = fork()
    (folder / "train.py").write_text("model.update(batch)")
    assert set(caveats_of(spec(folder))) == {"hosted_in_part"}


CONSTRUCTS = """
class Mine(ERM):
    def __init__(self, shape, classes, domains, hparams):
        {line}
        super().__init__(shape, classes, domains, hparams)
"""


@pytest.mark.parametrize(
    ("line", "key"),
    [("self.logged = dict(hparams)", "resnet18"), ("hparams['nonlinear_classifier'] = True", "nonlinear_classifier")],
)
def test_a_setting_that_is_only_copied_or_is_overwritten_is_refused(line, key, fork, run):
    with pytest.raises(DgsplitsError, match=f"never reads domainbed.{key}"):
        run(fork(source=CONSTRUCTS.format(line=line)), **{f"domainbed.{key}": True})


@pytest.mark.parametrize("copy", ["dict(hparams)", "json.loads(json.dumps(hparams))"])
def test_a_setting_that_is_read_from_a_plain_copy_acts(copy, fork, run):
    folder = fork(source=CONSTRUCTS.format(line=f"import json; hparams = {copy}"))
    assert run(folder, "a", **{"domainbed.nonlinear_classifier": True})["files"] != run(folder, "b")["files"]


@pytest.mark.parametrize("original", [CHECKOUT, SWAD_CHECKOUT])
def test_an_update_that_passes_its_arguments_on_trains_as_its_base(original, run, tmp_path):
    source = "class Mine(ERM):\n def update(self, *args, **kwargs): return super().update(*args, **kwargs)"
    folder = checkout_with(tmp_path / "fork", source, original)
    assert run(folder)["files"]["model.safetensors"] == run(folder, "base", "ERM")["files"]["model.safetensors"]


def test_a_search_whose_registry_has_no_draws_trains_nothing(release, tmp_path):
    file = sweep_file(tmp_path, release, methods=["domainbed:ERM"], targets=["art"], draws=2)
    with pytest.raises(DgsplitsError, match="random_hparams"):
        sweep(file, tmp_path / "out", domainbed=SWAD_CHECKOUT)
    assert not list(tmp_path.rglob("result.json"))


def test_a_draw_needs_no_lib(spec, tmp_path):
    folder = checkout_with(tmp_path / "fork", original=SWAD_CHECKOUT)
    with (folder / "domainbed" / "hparams_registry.py").open("a") as registry:
        registry.write("def random_hparams(name, data, seed): return default_hparams(name, data) | {'gain': seed}")
    assert spec(folder, "ERM", draw=1).flat_settings()["domainbed.gain"] == 785910682  # DomainBed's seed_hash(1, 0)


def test_logits_are_taken_from_a_tuple_only_if_their_shape_tells_them(fork, run):
    source = """
class Mine(ERM):
    def update(self, minibatches, unlabeled=None):
        inputs, labels = joined(minibatches)
        return self.descend(cross_entropy(self.network(inputs), labels))

    def predict(self, x):
        return {first}(x), self.network(x)
"""
    folder = fork(source=source.format(first="self.featurizer"))
    assert run(folder)["history"][-1]["validation_loss"] == run(folder, "b", "ERM")["history"][-1]["validation_loss"]
    with pytest.raises(DgsplitsError, match="return only the logits"):
        run(fork(source=source.format(first="-self.network")), "c")


@pytest.mark.parametrize("by_trainer", [False, True])
def test_a_class_that_knows_only_some_datasets_is_told_how_to_name_one(by_trainer, fork, spec):
    source = CONSTRUCTS.format(line="self.width = {'PACS': 8}[hparams['dataset']]")
    folder = fork(source=source, gives="hparams['dataset'] = args.dataset" if by_trainer else "")
    told = "def default_hparams(name, data, own=default_hparams): return own(name, data) | {'dataset': data}"
    with (folder / "domainbed" / "hparams_registry.py").open("a") as registry:
        registry.write("" if by_trainer else told)
    with pytest.raises(DgsplitsError, match=r"--set domainbed\.dataset="):
        built(spec(folder))
    assert built(spec(folder, **{"domainbed.dataset": "PACS"})).width == 8
    assert spec(folder).method.hosted.hparams.settings(unbuilt_facts("pacs"))["domainbed.dataset"] == "PACS"


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"optimizer": "sgd"}, r"domainbed\.optimizer"),
        ({"domainbed.quant": 1}, "--quant is a flag"),
        ({"domainbed.bits": 1}, r"'domainbed.bits'\. Choose"),
        ({"domainbed.resnet": 1}, "Did you mean 'domainbed.resnet18'"),
    ],
)
def test_a_setting_that_does_not_apply_gets_the_right_remedy(settings, remedy, fork, spec):
    with pytest.raises(DgsplitsError, match=remedy):
        spec(fork(source=CONSTRUCTS.format(line="self.kind = hparams.get('optimizer')")), **settings)


@pytest.mark.parametrize(
    ("line", "is_other"),
    [
        ("Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225])", False),
        ("MEAN = (0.481, 0.458, 0.408); Normalize(MEAN, (0.269, 0.261, 0.276))", True),
        ("prepare = clip.load('ViT-B/16')[1]", True),
        ("if hparams['resnet18']: prepare = clip.load('ViT-B/16')[1]", False),
    ],
)
def test_a_fork_with_other_statistics_is_a_caveat_of_its_own_network(line, is_other, fork, spec):
    folder = fork()
    (folder / "domainbed" / "transforms.py").write_text(line)
    assert ("other_pixels" in caveats_of(spec(folder))) == is_other
