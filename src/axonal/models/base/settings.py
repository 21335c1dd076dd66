"""Constraints in their earlier form, until the tabular estimators use `parameters`."""

from axonal.models.base.parameters import Device, Jobs, Positive, constraints

(DEVICES,), JOBS, (POSITIVE,) = map(constraints, (Device, Jobs, Positive))
