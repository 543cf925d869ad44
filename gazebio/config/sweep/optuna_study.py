"""An Optuna study that is stored in its jobs' records.

Optuna's own storage is not used: version 2.10, which Hydra's plugin requires, cannot open a database with SQLAlchemy 2.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import distribution_to_json, json_to_distribution
from optuna.storages import InMemoryStorage
from optuna.trial import FrozenTrial, create_trial

from gazebio.config.sweep.jobs import Job, Objective

_PICKLED_ATTRIBUTE_PREFIX = "cma:"  # of the CMA-ES sampler's state, without which it starts a new optimizer


def serialize_trial(trial: FrozenTrial) -> dict[str, Any]:
    """Return the parameters of `trial`, their distributions and the sampler's attributes, as JSON-compatible values."""
    return {
        "params": trial.params,
        "distributions": {name: distribution_to_json(value) for name, value in trial.distributions.items()},
        "system_attrs": {
            name: value for name, value in trial.system_attrs.items() if not name.startswith(_PICKLED_ATTRIBUTE_PREFIX)
        },
    }


def restore_study(jobs: Sequence[Job], objective: Objective) -> tuple[InMemoryStorage, optuna.Study]:
    """Return a study with one trial for each of `jobs`, and its storage. A failed job has the worst possible value."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # it would announce a new study
    warnings.filterwarnings("ignore", "(create|add)_trial is experimental")
    storage = InMemoryStorage()
    study = optuna.create_study(storage, direction="maximize" if objective.maximize else "minimize")
    for job in jobs:
        assert job.trial is not None
        distributions = {name: json_to_distribution(text) for name, text in job.trial["distributions"].items()}
        study.add_trial(create_trial(**job.trial | {"distributions": distributions}, value=objective.get_value(job)))
    return storage, study
