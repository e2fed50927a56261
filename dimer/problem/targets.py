"""The targets that `question` chooses among: to keep or lose a label, an effect or a variant's."""

import math
from typing import Self

import numpy as np

from dimer.errors import InputError
from dimer.problem import odds
from dimer.problem.features import BASELINE_SUFFICES, MISCLASSIFIED, NO_EFFECT, TO_SEARCH
from dimer.problem.odds import cross_entropy
from dimer.problem.target import TOLERANCE, Case, EndOutputs, Target, Values

QUESTIONS = ("sufficient", "necessary")
# The place of the lead among a label's conditions. The others are log-odds.
_LEAD = 1
# Float32 can move a deep network's outputs by nearly this share of their size.
_ROUNDING = 1e-5


class KeepEffect(Target):
    """At most the share ε of the effect on one number t is lost:

        (t(x) − t(b)) / (t(r) − t(b)) ≥ 1 − ε,  whether the effect raises t or lowers it

    A pair's value is t in units of the effect.
    """

    is_linear = True
    trial_columns = ("output", "kept")

    def __init__(
        self,
        label: np.ndarray,
        weight: np.ndarray,
        wanted: np.ndarray,
        opened: np.ndarray,
        shut: np.ndarray,
    ) -> None:
        super().__init__(label, weight, wanted, opened, shut)
        output = self.mean(self.opened[..., 0])
        effect = output - self.mean(self.shut[..., 0])
        if not np.isfinite(effect).all():
            raise InputError(
                "The network's output is not finite on a reference or its baseline. Check the "
                "scaling of X, or choose a baseline that the network can take."
            )
        # What opening every gate does to each task's output; NaN where rounding could do as much.
        self.effect = np.where(np.abs(effect) > 1e-9 * np.abs(output), effect, np.nan)

    def values(self, task: np.ndarray, outputs: np.ndarray) -> Values:
        scale = 1 / self.effect[task, None, None]
        return Values((outputs * scale)[..., 0], np.broadcast_to(scale, outputs.shape))

    def limits(self, task: np.ndarray, epsilon: np.ndarray) -> np.ndarray:
        opened = self.values(task, self.opened[task]).value
        shut = self.values(task, self.shut[task]).value
        return opened - epsilon[:, None] * (opened - shut)

    def on_pairs(self, pairs: np.ndarray) -> Self:
        # A few pairs may show an effect of the other sign, so that of all the pairs stays the unit.
        some = super().on_pairs(pairs)
        some.effect = self.effect
        return some

    def statuses(self) -> np.ndarray:
        return np.where(np.isnan(self.effect), BASELINE_SUFFICES, TO_SEARCH)

    def difference(self) -> np.ndarray:
        return (self.opened - self.shut)[..., 0] / self.effect[:, None]

    def figures(self, task: np.ndarray, outputs: np.ndarray) -> dict[str, np.ndarray]:
        output = self.mean(outputs[..., 0])
        reference = self.mean(self.on_references[task, :, 0])
        baseline = self.mean(self.on_baselines[task, :, 0])
        effect = -self.effect[task] if self.removes else self.effect[task]
        return {
            "output": output,
            "reference_output": reference,
            "baseline_output": baseline,
            "kept": (output - baseline) / effect,
        }

    def trial_figures(self, task: np.ndarray, outputs: np.ndarray) -> list[np.ndarray]:
        figures = KeepEffect.figures(self, task, outputs)
        return [figures["output"], figures["kept"]]

    @classmethod
    def example_figures(
        cls, label: int, wanted: np.ndarray, outputs: np.ndarray, ends: EndOutputs
    ) -> np.ndarray:
        on_baselines, on_references = ends()
        return np.stack([outputs[:, 0], on_baselines[:, 0], on_references[:, 0]])

    @classmethod
    def from_example_means(cls, means: np.ndarray) -> np.ndarray:
        # The share is that of the mean effect, since a single example may have none.
        output, baseline, reference = means
        effect = np.where(reference != baseline, reference - baseline, np.nan)
        return np.stack([output, (output - baseline) / effect])

    @classmethod
    def why_empty(cls, who: str, side: str | None) -> str:
        return f"Within ε, there is no effect to lose for {who}, so the feature is empty"


class LoseEffect(KeepEffect):
    """At most the share ε of the effect is left, which is `KeepEffect` with the ends swapped."""

    removes = True


class KeepDifference(Target):
    """At most the share ε of a variant's effect in its real context r is lost:

        d(x) / d(r) ≥ 1 − ε,  where d(x) = t(x with the alternative) − t(x with the reference)

    t is the one number, or the label's log-odds. Outputs have twice the network's width, those of
    the reference allele first. A pair's value is d in units of the effect d(r). The alleles may
    have some of it in any context, and that part counts as kept.
    """

    trial_columns = ("kept",)

    def __init__(
        self,
        label: np.ndarray,
        weight: np.ndarray,
        wanted: np.ndarray,
        opened: np.ndarray,
        shut: np.ndarray,
    ) -> None:
        super().__init__(label, weight, wanted, opened, shut)
        real = self.on_references[:, :1]
        if not np.isfinite(real).all():
            raise InputError(
                "The network's output is not finite on a variant's window. Check the model, and "
                "whether the window holds N."
            )
        ref, alt = self._of_alleles(np.arange(len(label)), real)
        self.ref_output = ref.value[:, 0]
        self.alt_output = alt.value[:, 0]
        effect = self.alt_output - self.ref_output
        # NaN where rounding could do as much.
        self.effect = np.where(
            np.abs(effect) > _ROUNDING * np.abs(real).max(axis=(1, 2)), effect, np.nan
        )

    def _of_alleles(self, task: np.ndarray, outputs: np.ndarray) -> list[Values]:
        """t with the reference allele, and with the alternative."""
        halves = np.split(outputs, 2, axis=2)
        if outputs.shape[2] == 2:
            return [Values(half[..., 0], np.ones_like(half)) for half in halves]
        return [odds.log_odds(half, self.label[task]) for half in halves]

    def values(self, task: np.ndarray, outputs: np.ndarray) -> Values:
        ref, alt = self._of_alleles(task, outputs)
        scale = (-1 if self.removes else 1) / self.effect[task, None]
        slope = np.concatenate([-ref.slope, alt.slope], axis=2)
        return Values((alt.value - ref.value) * scale, slope * scale[..., None])

    def limits(self, task: np.ndarray, epsilon: np.ndarray) -> np.ndarray:
        return self.values(task, self.opened[task]).value - epsilon[:, None]

    def statuses(self) -> np.ndarray:
        return np.where(np.isnan(self.effect), NO_EFFECT, TO_SEARCH)

    def _share(self, task: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The share of each variant's effect that it has in contexts with these outputs."""
        value = self.mean(self.values(task, outputs).value)
        return -value if self.removes else value

    def figures(self, task: np.ndarray, outputs: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "effect": (self.alt_output - self.ref_output)[task],
            "ref_output": self.ref_output[task],
            "alt_output": self.alt_output[task],
            "kept": self._share(task, outputs),
            "baseline_kept": self._share(task, self.on_baselines[task]),
        }

    def trial_figures(self, task: np.ndarray, outputs: np.ndarray) -> list[np.ndarray]:
        return [self._share(task, outputs)]

    @classmethod
    def why_empty(cls, who: str, side: str | None) -> str:
        return f"Within ε, the alleles have their effect in shuffled context too for {who}"


class LoseDifference(KeepDifference):
    """At most the share ε of the effect is left, beyond what it is in shuffled context."""

    removes = True


class KeepLabel(Target):
    """CE(x) ≤ CE(r) + ε, and the label is the most probable.

    A pair's value is its log-odds of the right answer, which for another label's example is "not
    this label". Pairs are averaged by their cross-entropy. The second condition is the lead.

    Among many labels, another label's example can win this one with a probability of 0.3, which CE
    barely feels. So a cohort has a third condition, the same as the first but for those examples,
    which there choose between the label and its best rival alone.
    """

    contrasts = True
    trial_columns = ("own_share", "cross_entropy")

    def values(self, task: np.ndarray, outputs: np.ndarray) -> Values:
        return self._of_right_answer(odds.log_odds(outputs, self.label[task]))

    def limits(self, task: np.ndarray, epsilon: np.ndarray) -> np.ndarray:
        return odds.relaxed(self.values(task, self.opened[task]).value, epsilon[:, None])

    def achieved(self, task: np.ndarray, outputs: np.ndarray) -> Values:
        lead = odds.pooled_lead(outputs, self.label[task], self.weight * self.wanted)
        if self.removes:
            lead = Values(-lead.value, -lead.slope)
        conditions = [odds.pooled(self.values(task, outputs), self.weight), lead]
        if self._has_duels:
            conditions.append(odds.pooled(self._duels(task, outputs), self.weight))
        value = np.array([condition.value for condition in conditions])
        slope = np.array([condition.slope for condition in conditions])
        return Values(value.T, slope)

    def required(self, task: np.ndarray, epsilon: np.ndarray) -> np.ndarray:
        best = self.at_open()[task]
        required = odds.relaxed(best, epsilon[:, None])
        # A lead counts only where float32 cannot undo it.
        lead = best[:, _LEAD]
        required[:, _LEAD] = np.minimum(np.maximum(TOLERANCE, 1e-6 * lead), lead)
        return required

    def surplus(self, task: np.ndarray, outputs: np.ndarray, epsilon: np.ndarray) -> np.ndarray:
        loss = cross_entropy(self.values(task, outputs).value)
        conditions = [cross_entropy(self.limits(task, epsilon)) - loss]
        conditions.extend(self._gaps(task, outputs).swapaxes(0, 1))
        if self._has_duels:
            before = cross_entropy(self._duels(task, self.opened[task]).value)
            after = cross_entropy(self._duels(task, outputs).value)
            conditions.append(before + epsilon[:, None] - after)
        return np.stack(conditions, axis=1)

    def _of_right_answer(self, of_label: Values) -> Values:
        sign = np.where(self.wanted != self.removes, 1.0, -1.0)
        return Values(of_label.value * sign, of_label.slope * sign[:, None])

    @property
    def _has_duels(self) -> bool:
        return self.opened.shape[2] > 2 and not self.wanted.all()

    def _duels(self, task: np.ndarray, outputs: np.ndarray) -> Values:
        """As `values`, where the other labels' examples weigh the label against one rival."""
        against_all = odds.log_odds(outputs, self.label[task])
        against_best = odds.lead(outputs, self.label[task])
        value = np.where(self.wanted, against_all.value, against_best.value)
        slope = np.where(self.wanted[:, None], against_all.slope, against_best.slope)
        return self._of_right_answer(Values(value, slope))

    def _gaps(self, task: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Each pair's part in the leads that are asked for, as differences of probabilities."""
        return odds.leads_over_rivals(outputs, self.label[task]) * self.wanted

    def leeway(self, task: np.ndarray, required: np.ndarray) -> np.ndarray:
        leeway = required - odds.relaxed(required, TOLERANCE)
        leeway[:, _LEAD] = required[:, _LEAD]
        return leeway

    def statuses(self) -> np.ndarray:
        return np.where(self.at_open()[:, _LEAD] > 0, TO_SEARCH, MISCLASSIFIED)

    def figures(self, task: np.ndarray, outputs: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "probability": self._probability(outputs, self.label[task]),
            "cross_entropy": self._loss(outputs, self.label[task]),
            "reference_cross_entropy": self._loss(self.on_references, self.label)[task],
        }

    def _probability(self, outputs: np.ndarray, label: np.ndarray) -> np.ndarray:
        """The label's mean probability among its own pairs."""
        own = self.weight * self.wanted
        return np.vecdot(
            np.exp(-cross_entropy(odds.log_odds(outputs, label).value)), own / own.sum()
        )

    def _loss(self, outputs: np.ndarray, label: np.ndarray) -> np.ndarray:
        """The mean cross-entropy of the label, and of its absence in the other labels' pairs."""
        of_label = odds.log_odds(outputs, label).value
        return self.mean(cross_entropy(np.where(self.wanted, of_label, -of_label)))

    def trial_figures(self, task: np.ndarray, outputs: np.ndarray) -> list[np.ndarray]:
        return list(_label_and_loss(outputs, self.label[task], self.wanted).mean(axis=2))

    @classmethod
    def example_figures(
        cls, label: int, wanted: np.ndarray, outputs: np.ndarray, ends: EndOutputs
    ) -> np.ndarray:
        return _label_and_loss(outputs[None], np.array([label]), wanted)[:, 0]

    def slack_range(self, cohort: bool) -> tuple[float, float]:
        opened = self.at_open()
        shut = self.at_shut()
        losses = cross_entropy(opened[opened[:, _LEAD] > 0, 0])
        if not len(losses):
            losses = np.array([0.01])
        # The most probable of k labels has a cross-entropy of log k at most.
        answers = 2 if self.removes else self.opened.shape[2]
        top = math.log(answers) - losses.min()
        # Where the baseline has a label, the range stops short of emptying that label's feature.
        emptying = (cross_entropy(shut[:, 0]) - cross_entropy(opened[:, 0]))[shut[:, _LEAD] > 0]
        top = np.min(0.9 * emptying[emptying > 0.06], initial=top)
        top = np.clip(top, 0.05, 2)
        bottom = np.clip(np.median(losses) / 4, 1e-6, top / 100)
        if cohort:
            # Single examples are less sure than their average, so a finer slack changes nothing.
            bottom = min(0.0025, top / 100)
        return bottom, top

    @property
    def is_linear(self) -> bool:
        return len(self.weight) == 1 and self.opened.shape[2] == 2

    @property
    def is_concave(self) -> bool:
        return self.is_linear or (len(self.weight) == 1 and not self.removes)

    def leads(self, task: int) -> np.ndarray:
        classes = np.eye(self.opened.shape[2])
        over_each_rival = classes[self.label[task]] - np.delete(classes, self.label[task], axis=0)
        return -over_each_rival if self.removes else over_each_rival

    def cases(self, task: int, required: np.ndarray) -> list[Case]:
        # The label's log-odds are at most its lead over any one rival, and equal to it if alone.
        matrix = self.leads(task)
        level = required[0] if len(matrix) > 1 else required.max()
        return [Case(matrix, np.zeros(len(matrix)), level, required.max())]


class LoseLabel(KeepLabel):
    """The label is lost, and the CE of "not this label" is within ε of the baseline's."""

    removes = True
    contrasts = False
    needs_other_label = True

    def statuses(self) -> np.ndarray:
        status = np.where(self.at_open()[:, _LEAD] > 0, TO_SEARCH, BASELINE_SUFFICES)
        return np.where(self.at_shut()[:, _LEAD] < 0, status, MISCLASSIFIED)

    def difference(self) -> np.ndarray:
        return self._gaps(np.arange(len(self.label)), self.opened)[:, 0]

    def _gaps(self, task: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return odds.lead_of_a_rival(outputs, self.label[task])

    def figures(self, task: np.ndarray, outputs: np.ndarray) -> dict[str, np.ndarray]:
        probability = self._probability(self.on_baselines, self.label)
        return super().figures(task, outputs) | {"baseline_probability": probability[task]}

    def cases(self, task: int, required: np.ndarray) -> list[Case]:
        # One rival wins, and has at least an even share of what the label has lost.
        matrix = self.leads(task)
        least = max(required[0] - math.log(len(matrix)), required[_LEAD])
        return [Case(row[None], np.zeros(1), least, least) for row in matrix]

    @classmethod
    def why_empty(cls, who: str, side: str | None) -> str:
        if side is not None:
            return f"Removing all inputs {side} the baseline does not lose the label for {who}"
        return f"The baseline has the label too for {who}, so no removal can lose it"

    @classmethod
    def why_missing(cls, who: str, side: str | None, cohort: bool) -> str:
        # Removal starts from the whole reference, whatever the direction.
        return super().why_missing(who, None, cohort)


def _label_and_loss(logits: np.ndarray, label: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Whether each pair has the label, and its cross-entropy; shape (2, n, P)."""
    has_label = odds.lead(logits, label).value > 0
    of_right_answer = np.where(wanted, 1, -1) * odds.log_odds(logits, label).value
    return np.stack([has_label, cross_entropy(of_right_answer)])


def target_type(
    question: str | type[Target], numeric: bool, variants: bool = False
) -> type[Target]:
    """The target that a question sets: for variants, a model of one number, or one of classes."""
    if not isinstance(question, str):
        if variants and not issubclass(question, KeepDifference):
            raise InputError(
                f"question={question.__name__} judges one input, and a variant has two. Derive "
                "your target from dimer.problem.targets.KeepDifference."
            )
        return question
    if variants:
        return LoseDifference if question == "necessary" else KeepDifference
    if question == "necessary":
        return LoseEffect if numeric else LoseLabel
    return KeepEffect if numeric else KeepLabel


def question_of(target: type[Target]) -> str:
    """The question whose features have this target's form: what is kept, or what is removed."""
    return "necessary" if target.removes else "sufficient"


def is_built_in(target: type[Target], numeric: bool) -> bool:
    """Whether the name of a question gives this target again, for this kind of model."""
    return target is target_type(question_of(target), numeric, issubclass(target, KeepDifference))
