"""The choice of device and precision, with the GPUs that torch reports replaced by counts."""

import pytest
import torch

from stepsight import StepsightError, device


@pytest.fixture
def machine(monkeypatch):
    def having(cuda=0, mps=0, instructions=(), **environment):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
        monkeypatch.setattr(torch.mps, "device_count", lambda: mps)
        capabilities = dict.fromkeys(instructions, True)
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
        for name in ("STEPSIGHT_DEVICE", "STEPSIGHT_PRECISION", "LOCAL_RANK"):
            monkeypatch.delenv(name, raising=False)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)

    for chooser in ("_device", "_has_bfloat16"):
        monkeypatch.setattr(device, chooser, getattr(device, chooser).__wrapped__)
    return having


@pytest.mark.parametrize(
    ("hardware", "chosen"),
    [
        ({}, "cpu"),
        ({"mps": 1}, "mps:0"),
        ({"cuda": 2}, "cuda:0"),
        ({"cuda": 2, "LOCAL_RANK": "1"}, "cuda:1"),
        ({"LOCAL_RANK": "1"}, "cpu"),
        ({"cuda": 2, "STEPSIGHT_DEVICE": "cuda:1"}, "cuda:1"),
        ({"cuda": 2, "STEPSIGHT_DEVICE": "cpu"}, "cpu"),
    ],
)
def test_a_gpu_is_chosen_unless_another_device_is_named(machine, hardware, chosen):
    machine(**hardware)
    assert str(device.device()) == chosen


@pytest.mark.parametrize(
    ("hardware", "dtype", "int8"),
    [
        ({}, torch.float32, False),
        ({"instructions": ["avx2"]}, torch.float32, True),
        ({"instructions": ["avx2", "avx512_bf16"]}, torch.bfloat16, True),
        ({"instructions": ["avx2"], "STEPSIGHT_PRECISION": "bfloat16"}, torch.bfloat16, False),
        ({"instructions": ["avx2", "avx512_bf16"], "mps": 1}, torch.float32, False),
    ],
)
def test_precision_follows_the_hardware(machine, hardware, dtype, int8):
    machine(**hardware)
    assert (device.precision(), device.uses_int8()) == (dtype, int8)


def test_int8_is_refused_on_other_processors(machine):
    machine(instructions=["neon"], STEPSIGHT_PRECISION="int8")
    with pytest.raises(StepsightError, match="AVX2"):
        device.uses_int8()


@pytest.mark.parametrize(("name", "cause"), [("cuda:7", "finds 0"), ("gpu", "no device 'gpu'")])
def test_a_missing_device_is_refused_before_any_work(machine, run, corpus, tmp_path, name, cause):
    machine()
    outcome = run("train", corpus, "-o", tmp_path / "model", "--device", name)
    assert (outcome.status, cause in outcome.err) == (2, True)
    assert not (tmp_path / "model").exists()


def test_the_option_overrides_the_choice(machine, run, corpus, model):
    machine(mps=1)
    assert run("eval", model, corpus, "--horizon", 3, "--device", "cpu", "--json").json["planning"]
    assert device.device().type == "cpu"
