"""The one Trainer, which every method runs through."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainerState, TrainingArguments

from dgsplits._utils.files import writing
from dgsplits._utils.seeding import draw
from dgsplits.baselines import processes
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.methods.base import Batch, Objective, Schedule
from dgsplits.baselines.modeling.batches import BatchLoader
from dgsplits.baselines.modeling.classifier import Classifier, save_weights
from dgsplits.baselines.training.learner import Learner
from dgsplits.baselines.training.route_check import REMEDY, RouteCheck
from dgsplits.errors import DgsplitsError

_MOST_UNREAD_LOSSES = 100  # the steps that a diverged run may waste
_GOES_BACK_TWICE = f"This method goes back through the backbone twice, which a compiled one cannot.{REMEDY}"
_EXPLANATIONS = {
    "more than 1 value per channel": "BatchNorm was given a batch of one image, and cannot train on it. "
    "Raise --set batch_size, which is for each domain.",
    "aot_autograd does not currently support double backward": _GOES_BACK_TWICE,
    "non-empty donated buffers": _GOES_BACK_TWICE,
}


def make_optimizer(parameters: Iterable[Any], settings: Settings) -> Optimizer:
    shared: dict[str, Any] = {"lr": settings.lr, "weight_decay": settings.weight_decay, "fused": True}
    if settings.optimizer == "sgd":
        # Fused SGD fails when only some parameters have a momentum yet, as after a probe phase.
        return torch.optim.SGD(parameters, momentum=settings.beta1, **shared | {"fused": False, "foreach": True})
    kind = torch.optim.Adam if settings.optimizer == "adam" else torch.optim.AdamW
    return kind(parameters, betas=(settings.beta1, settings.beta2), **shared)


class LossWatch:
    """Stops a run whose loss is not finite. So as not to wait for the device, it reads `most` losses at once."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.unread: list[Tensor] = []
        self.last_step = 0

    def add(self, loss: Tensor, step: int) -> None:
        self.unread.append(loss)
        self.last_step = step
        if len(self.unread) >= self.most:
            self.check()

    def check(self) -> None:
        if not self.unread:
            return
        losses = torch.stack(self.unread).cpu()
        self.unread = []
        if faults := (~losses.isfinite()).nonzero().flatten().tolist():
            step = self.last_step - len(losses) + 1 + faults[0]
            raise DgsplitsError(
                f"The loss is not finite ({losses[faults[0]].item()}) at step {step}, so the run stopped. "
                "Try a lower learning rate or penalty weight, with --set."
            )


class MethodTrainer(Trainer):
    """Each item of `batches` is a whole step's batch. `assess(step)` gives the validation metrics."""

    def __init__(
        self,
        classifier: Classifier,
        objective: Objective,
        schedule: Schedule,
        batches: Any,
        settings: Settings,
        folder: Path,
        *,
        finish_inputs: Callable[[Any], Tensor],
        assess: Callable[[int], dict[str, float]],
        callbacks: Sequence[TrainerCallback] = (),
        workers: int = 0,
        around_route_check: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self.learner = Learner(classifier, objective)
        self.schedule = schedule
        self.batches = batches
        self.workers = workers
        self.settings = settings
        self.finish_inputs = finish_inputs
        self.assess = assess
        self.losses = LossWatch(1 if objective.waits_for_device else _MOST_UNREAD_LOSSES)
        self.steps_done = 0  # before this call of `train`
        self.rank = processes.rank()
        self.process_count = processes.world_size()
        groups = [{"params": list(classifier.parameters())}, *objective.parameter_groups()]
        self._own_optimizer = make_optimizer(groups, settings)
        self.route_check = classifier.compiler and RouteCheck(
            classifier.compiler,
            self.learner,
            self._own_optimizer,
            self._rehearse,
            settings.precision,
            around_route_check,
        )
        super().__init__(
            model=self.learner,
            args=_arguments(settings, folder),
            train_dataset=batches,
            optimizers=(self._own_optimizer, None),
            callbacks=list(callbacks),
        )
        self.device = self.args.device
        self.remove_callback(PrinterCallback)  # it writes to standard output, which is for results
        if settings.frozen:
            # It has nothing to free, and its garbage collection takes as long as a hundred steps.
            self.accelerator.free_memory = lambda: None

    def train(self, resume_from_checkpoint: str | None = None) -> Any:  # type: ignore[override]
        if resume_from_checkpoint:
            self.steps_done = TrainerState.load_from_json(f"{resume_from_checkpoint}/trainer_state.json").global_step
        try:
            with _explaining_torch():
                return super().train(resume_from_checkpoint)
        finally:
            self.losses.check()  # also the cause of whatever a method went on to raise

    def get_train_dataloader(self) -> Any:
        own_places = range(self.rank, len(self.batches), self.process_count)
        return BatchLoader(self.batches, own_places[self.steps_done :], self.workers, self.settings.frozen)

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        # Accelerate has just wrapped the optimizer. Its wrapper serves only loss scaling and accumulation, which no
        # run uses, and searches the disk for an optional package twice in each step.
        self.optimizer = self._own_optimizer
        return super().create_scheduler(num_training_steps, optimizer)

    def training_step(self, model: nn.Module, inputs: dict[str, Any], num_items_in_batch: Any = None) -> Tensor:
        step = self.state.global_step
        classifier = self.learner.classifier
        objective = self.learner.objective
        self._seed(step)
        self.learner.resume_training_mode()
        self.schedule.before_step(classifier, step)
        assert self.optimizer
        if objective.resets_optimizer(step):
            self.optimizer.state.clear()
        for group in self.optimizer.param_groups:  # the scheduler sets each rate anew after every step
            group["lr"] *= objective.rate_factor(step)
        if self.route_check:
            self.route_check.before_step(step)
        loss = self._find_gradients(self.learner, self.optimizer, inputs, step)
        self.losses.add(loss.detach(), step + 1)  # the mean over the processes, so all of them stop together
        return loss

    def _seed(self, step: int) -> None:
        """Dropout then depends on the step alone: not on data workers, evaluations or a restart."""
        seed = draw("step", self.settings.step_seed, step, self.rank)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _find_gradients(self, learner: Learner, optimizer: Optimizer, inputs: dict[str, Any], step: int) -> Tensor:
        # This goes past DDP's wrapper, whose one reduction per backward pass suits neither several passes
        # nor parameters that take turns. The final gradients are averaged here instead.
        loss = learner(self._batch(inputs, step), partial(_step_optimizer, learner, optimizer))
        if self.process_count > 1:
            shared = [loss, *learner.gradients()]
            if learner.classifier.has_live_batch_norm:
                shared += [buffer for buffer in learner.classifier.buffers() if buffer.is_floating_point()]
            processes.average(shared)
        return loss

    def _rehearse(self, learner: Learner, optimizer: Optimizer, step: int) -> None:
        self._seed(step)
        self._find_gradients(learner, optimizer, self.batches[step * self.process_count + self.rank], step)

    def _batch(self, inputs: dict[str, Any], step: int) -> Batch:
        context = self.learner.objective.context
        ids = [context.ids[row] for row in inputs["rows"].tolist()] if "rows" in inputs else []
        inputs = {key: value.to(self.device, non_blocking=True) for key, value in inputs.items()}
        return Batch(
            inputs=self.finish_inputs(inputs["inputs"]),
            labels=inputs["labels"],
            domain_count=self.settings.domains_in_batch(context.domain_count),
            step=step,
            drawn_domains=inputs.get("drawn_domains"),
            row_domains=inputs.get("row_domains"),
            ids=ids,
            rows=inputs.get("rows"),
            second_view=self.finish_inputs(inputs["second_view"]) if "second_view" in inputs else None,
        )

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        self.losses.check()
        measured = self.assess(self.state.global_step)
        metrics = {key.replace("validation_", "eval_"): value for key, value in measured.items()}
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        self.losses.check()
        if self.args.should_save:
            folder = Path(output_dir or self.args.output_dir or ".")
            save_weights(self.learner.state_dict(), folder / "model.safetensors")

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        folder = Path(self.args.output_dir or ".", f"checkpoint-{self.state.global_step}")
        with writing(folder, RuntimeError):  # which is what torch.save raises on a full disk
            super()._save_checkpoint(*args, **kwargs)

    def _get_grad_norm(self, model: nn.Module, grad_norm: Any = None) -> Any:
        return grad_norm  # nothing is clipped, and the norm alone costs two passes over every gradient


def _step_optimizer(learner: Learner, optimizer: Optimizer) -> None:
    processes.average(learner.gradients())
    optimizer.step()
    learner.zero_grad()


@contextmanager
def _explaining_torch() -> Iterator[None]:
    """Faults that only a step can show, since they depend on the network and on what the method does with it."""
    try:
        yield
    except (ValueError, RuntimeError) as error:
        for words, explanation in _EXPLANATIONS.items():
            if words in str(error):
                raise DgsplitsError(explanation) from error
        raise


def _arguments(settings: Settings, folder: Path) -> TrainingArguments:
    on_cuda = torch.cuda.is_available()
    arguments = TrainingArguments(
        output_dir=str(folder),
        max_steps=settings.steps,
        per_device_train_batch_size=1,
        # The Trainer would otherwise clip at 1, decay the rate linearly and hide a NaN loss.
        max_grad_norm=0,
        lr_scheduler_type=settings.lr_schedule,
        learning_rate=settings.lr,
        logging_nan_inf_filter=False,
        logging_steps=settings.eval_every,
        save_strategy="no",
        ignore_data_skip=True,  # the loader itself starts at the resumed step
        report_to=settings.report_to or "none",
        disable_tqdm=True,
        seed=settings.seed % 2**32,
        use_cpu=not on_cuda,
        ddp_backend="gloo" if processes.world_size() > 1 and not on_cuda else None,
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # with several GPUs and no torchrun it would take a batch for each
    return arguments
