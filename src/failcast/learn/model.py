"""All that is learned from a log, and its file: one JSON document, which holds only data and runs nothing."""

import hashlib
import json
import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, is_dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from failcast import words
from failcast.engine.files import make_folder, write_atomically
from failcast.engine.paths import PathLike
from failcast.errors import FailcastError
from failcast.learn.cases import Period, age_of, default_horizon, known_period, parse_horizon
from failcast.learn.catalogue import CATALOGUE, PHASES, Phase
from failcast.learn.constants import TRAINING_ROWS
from failcast.learn.examples import Sample, at_stages, examples
from failcast.learn.fit import fit
from failcast.learn.predictor import RATE, Fit, Mixture, Predictor, Scaling
from failcast.learn.trees import Trees
from failcast.trace import periods
from failcast.trace.reading import Units
from failcast.trace.trace import Trace

log = logging.getLogger(__name__)

FORMAT = "failcast model"
VERSION = 2
"""Raise this when the layout, or the meaning of any feature, changes. Version 1 always has a horizon."""
_POLICIES = "lessons"
"""The file's key for `Model.policies`."""


@dataclass(frozen=True)
class Origin:
    source: str
    simulated: bool
    units: Units
    period: Period


@dataclass(frozen=True)
class Model:
    origin: Origin
    horizon: float | None
    """Seconds; None if a risk is that of failing at any time."""
    fits: Mapping[Phase, Fit]
    """One fit serves all running times, and knows the time run."""
    policies: Mapping[str, Any] = field(default_factory=dict)
    """What the policies learned, as their own plain data."""

    def predictor(self, stage: str) -> Predictor:
        return self.fits[phase_of(stage)].predictor

    def check(self, trace: Trace) -> None:
        """Refuses a log whose requests the model would misread."""
        ours, theirs = self.origin.units, trace.units
        if ours != theirs:
            raise FailcastError(
                f"the model is in other units ({ours.cpus} and {ours.memory} of {self.origin.source}) than this log "
                f"({theirs.cpus} and {theirs.memory} of {trace.source.title}): run `failcast train` on this cluster's"
            )


def phase_of(stage: str) -> Phase:
    age = age_of(stage)
    return "submit" if age is None else "running" if age else "start"


def known_at(trace: Trace, until: str | datetime) -> Trace:
    """The part of a log to train on."""
    start, time = known_period(trace).start, words.parse_time(until, trace.end)
    if time <= start:
        raise FailcastError(f"the log starts at {words.stamp(start)}: choose a later --until")
    return periods.until(trace, time)


def train_model(trace: Trace, horizon: str | float | None = None) -> Model:
    period, seconds = known_period(trace), parse_horizon(horizon) or default_horizon(trace)
    log.info("Computing features")
    [rows] = examples(trace, seconds, Sample(period, TRAINING_ROWS))
    log.info("Training")
    origin = Origin(trace.source.title, trace.source.simulated, trace.units, period)
    return Model(origin, seconds, fit_phases(rows, TRAINING_ROWS, trace.engine.limits.threads, causes=not seconds))


def fit_phases(rows: pa.Table, stages: Collection[str], threads: int, causes: bool = False) -> dict[Phase, Fit]:
    phases = {phase_of(stage): [each for each in stages if phase_of(each) == phase_of(stage)] for stage in stages}
    return {phase: fit(at_stages(rows, own), threads, causes) for phase, own in phases.items()}


def save_model(model: Model, path: PathLike) -> None:
    body = json.loads(json.dumps(model, default=_plain))
    body[_POLICIES] = body.pop("policies")
    document = {"format": FORMAT, "version": VERSION, "sha256": checksum(body), "model": body}
    make_folder(Path(path).parent)
    write_atomically(Path(path), json.dumps(document).encode() + b"\n")


def load_model(path: Model | PathLike) -> Model:
    """The model in the file that is named. One that is loaded already is passed on."""
    if isinstance(path, Model):
        return path
    try:
        with Path(path).open("rb") as file:
            # Whatever else was named by mistake may be huge.
            opening = file.read(1024)
            plausible = FORMAT.encode() in opening or opening.lstrip().startswith(b"{")
            document = json.loads(opening + file.read()) if plausible else {}
        if document.get("format") != FORMAT:
            raise FailcastError(f"{path} is not a failcast model: make one with `failcast train`")
        if document["version"] not in (1, VERSION):
            raise FailcastError(f"{path} is a model for another version of failcast: run `failcast train` again")
        if document["sha256"] != checksum(document["model"]):
            raise ValueError
        return _model(document["model"])
    except OSError as error:
        raise FailcastError(f"{path}: cannot read the model ({error.strerror}): `failcast train` makes one") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise FailcastError(f"{path}: the model is damaged: copy it again, or run `failcast train` again") from None


def checksum(body: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _plain(value: object) -> object:
    if isinstance(value, Trees):
        return value.text
    if isinstance(value, datetime):
        return value.isoformat()
    assert is_dataclass(value)
    return vars(value)


def _model(body: Mapping[str, Any]) -> Model:
    origin = body["origin"]
    period = Period(*(datetime.fromisoformat(origin["period"][edge]) for edge in ("start", "end")))
    return Model(
        origin=Origin(**origin | {"units": Units(**origin["units"]), "period": period}),
        horizon=None if body["horizon"] is None else float(body["horizon"]),
        fits={phase: _fit(body["fits"][phase]) for phase in PHASES},
        policies=dict(body[_POLICIES]),
    )


def _fit(body: Mapping[str, Any]) -> Fit:
    causes = {name: _predictor(each) for name, each in body.get("causes", {}).items()}
    return Fit(_predictor(body["predictor"]), body["cases"], body["failures"], causes)


def _predictor(body: Mapping[str, Any]) -> Predictor:
    features = tuple(CATALOGUE[name].name for name in body["features"])
    booster = body["booster"] and Trees(body["booster"])
    if booster and f'"num_feature":"{len(features)}"' not in booster.text:
        raise ValueError
    return Predictor(
        booster=booster or None,
        features=features,
        calibration=Mixture(**{name: float(value) for name, value in body["calibration"].items()}),
        threshold=float(body["threshold"]),
        rate=CATALOGUE[body.get("rate", RATE)].name,
        scaling=Scaling(**{name: float(value) for name, value in body.get("scaling", {}).items()}),
        usual=None if body.get("usual") is None else float(body["usual"]),
    )
