"""Each signal's kernel: what the study says of it, and defaults from the axes for the rest."""

import numpy as np

from safeopt_hil.domain.array import Array
from safeopt_hil.domain.space import Axis, Floats
from safeopt_hil.domain.study import KernelName, ModelSpec, Study
from safeopt_hil.model.kernels import Factor, GridKernel

LOG_LENGTHSCALES = {"uA": 0.3, "us": 0.6, "Hz": 2.0}
"""Recruitment follows ratios: it turns over some 30% of amplitude, and more slowly with width and frequency."""
FIELD_DEPTH, ANODE_WEIGHT = 0.7, 0.65
"""How far below an array the fibres are taken to lie, in pitches; and how well an anode excites, against a cathode."""


def kernel_for(study: Study, name: str) -> GridKernel:
    return GridKernel(list(factors_for(study, name).values()), study.trials + 1)


def factors_for(study: Study, name: str) -> dict[str, Factor]:
    """A signal's kernel, as a factor for each axis that varies."""
    spec = study.models.get(name, ModelSpec())
    kind = spec.kernel or ("se" if spec.lengthscales else "matern52")
    return {axis.name: _factor(axis, kind, spec) for axis in study.space.axes if len(axis) > 1}


def excitation(array: Array) -> Floats:
    """(configurations, contacts): how strongly each excites what lies under each contact.

    Configurations that share a contact, or use neighbours, are close in this; most of all if it is a cathode.
    """
    fields = array.fields(FIELD_DEPTH)
    return np.maximum(fields, -ANODE_WEIGHT * fields)


def _factor(axis: Axis, kind: KernelName, spec: ModelSpec) -> Factor:
    given = spec.lengthscales.get(axis.name)
    if axis.ordered:
        by_ratio = axis.unit in LOG_LENGTHSCALES and axis.numbers[0] > 0 and kind != "linear"
        log = by_ratio if given is None else axis.name in spec.log_axes
        points = (np.log(axis.numbers) if log else axis.numbers)[None, :]
        default = LOG_LENGTHSCALES.get(axis.unit, 1.0) if log else np.ptp(points) / 5
    elif axis.array:
        points, default = excitation(axis.array).T, np.ones(1)
    elif axis.features is None:
        return Factor(kind, len(axis), apart=1 / float(np.ravel(1.0 if given is None else given)[0]))
    else:
        points = axis.features.T
        spans = np.ptp(points, axis=1)
        distinct = np.array([len(np.unique(feature)) for feature in points])
        default = np.where(spans > 0, spans * np.maximum(0.25, 1 / np.maximum(distinct - 1, 1)), 1.0)
    lengthscales = (1.0 if kind == "linear" else default) if given is None else given
    return Factor(kind, len(axis), np.ascontiguousarray(points / np.reshape(lengthscales, (-1, 1))))
