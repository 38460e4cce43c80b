"""The shipped studies, the JSON Schema, `init` and `check`."""

import json
from contextlib import chdir
from pathlib import Path

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

import safeopt_configs
from docs.generators.json_schema import json_schema
from safeopt_hil import Optimizer, load_study
from safeopt_hil.cli import main
from safeopt_simulators.spinal import SpinalCord
from tests.study.samples import RAT, edited

SCHEMA = json.loads((Path(__file__).parents[2] / "docs" / "study.schema.json").read_text(encoding="utf-8"))
VALIDATOR = jsonschema.validators.validator_for(SCHEMA)(SCHEMA)


@pytest.fixture
def cli(tmp_path):
    with chdir(tmp_path):
        yield lambda *words: CliRunner().invoke(main, words, catch_exceptions=False)


def check(cli, text):
    Path("study.yaml").write_text(text, encoding="utf-8")
    return cli("check")


@pytest.mark.parametrize("name", safeopt_configs.names())
def test_every_shipped_study_checks_and_grows_its_safe_set(cli, name):
    assert cli("init", "--preset", name).exit_code == 0
    assert cli("check", "study.yaml").exit_code == 0
    VALIDATOR.validate(yaml.safe_load(Path("study.yaml").read_bytes()))
    study = load_study("study.yaml")
    assert not any(getattr(device, "port", None) for device in (study.stimulator, study.router, *study.sensors))
    optimizer, subject = Optimizer(study, seed=0), SpinalCord(study, 0)
    optimizer.rest([subject.at_rest() for _ in range(30)])
    for _ in range(40):
        setting = optimizer.ask()
        optimizer.tell(setting, subject.sample(setting))
    assert optimizer.view.certified.sum() > len(study.seeds)


def test_the_demo_is_large():
    study = load_study(safeopt_configs.path("demo"))
    assert study.space.allowed.sum() >= 10_000
    assert (sum(length > 1 for length in study.space.shape), study.constraints[0].noise.shape) == (4, "any")


def test_the_schema_is_current():
    assert json_schema() == SCHEMA, "Run `python -m docs.generate`."
    VALIDATOR.check_schema(SCHEMA)


@pytest.mark.parametrize("key", ["at_most", "channels", "step"])
def test_the_schema_finds_a_misspelt_key(key):
    VALIDATOR.validate(yaml.safe_load(RAT))
    with pytest.raises(jsonschema.ValidationError):
        VALIDATOR.validate(yaml.safe_load(edited(key, f"{key}x")))


def test_init_never_overwrites(cli):
    Path("study.yaml").write_text("mine", encoding="utf-8")
    result = cli("init")
    assert (result.exit_code, Path("study.yaml").read_text(encoding="utf-8")) == (2, "mine")
    assert "exists already" in result.stderr


def test_check_explains_and_opens_no_port(cli):
    result = check(cli, edited("driver: stimjim", "driver: stimjim, port: no-such-port", "120 nC", "100 nC"))
    assert result.exit_code == 0
    for words in ("91 values: 100, 102, 104", "594 uA; 99.4 nC per phase (497 uA for 200 us); 4 pulses", " min) from"):
        assert words in result.stdout


def test_check_refuses_a_safe_set_that_can_never_grow(cli):
    result = check(cli, edited("step: 2%", "step: 10%"))
    assert result.exit_code == 2
    assert "would work" in result.stderr


def test_check_names_what_no_seed_leads_to(cli):
    notes = check(cli, edited("electrode: all", "electrode: L2", "pulse_width: all", "pulse_width: 200 us")).stdout
    assert "electrode L4 can never be tried" in notes
    assert "pulse_width 100 us can never" not in notes


def test_a_name_cannot_steer_the_terminal(cli):
    assert "rat\\x1b[2J" in check(cli, edited("rat-07", '"rat\\e[2J"')).stdout
    refused = check(cli, edited("electrode: all", 'electrode: all, "\\e[2J": 1'))
    assert refused.exit_code == 2
    assert "seeds[0].?[2J" in refused.stderr
