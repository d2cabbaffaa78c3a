"""Every Python name, argument, command and flag of every release still exists."""

import pytest

import feedline as fl
from compatibility import interface
from compatibility.releases import for_each_release, load_record


@for_each_release
@pytest.mark.parametrize("module", interface.MODULES)
def test_python_names_and_arguments_remain(release, module):
    then, now = load_record(release, f"{module}.json"), interface.describe_module(module)
    assert len(then) >= 10
    assert interface.broken_names(then, now) == []


def test_attributes_of_instances_remain():
    dataset = fl.from_arrays({"image": [b"not an image"]}).transform("image", fl.Resize(4))
    with fl.Loader(dataset, 1) as loader:
        assert (loader.dataset, loader.batch_size) == (dataset, 1)
        loader.sampler.set_epoch(2)
        assert loader.state_dict()["epoch"] == 2
        with pytest.raises(fl.DataError) as caught:
            list(loader)
    assert caught.value.row == 0


@pytest.mark.parametrize(
    ("new", "compatible"),
    [
        (lambda a, b=1, *, c=2: 0, True),
        (lambda a=0, b=1, c=2, *, d=3: 0, True),
        (lambda a, b=1, *, d=3, c=2: 0, True),
        (lambda x, b=1, *, c=2: 0, False),
        (lambda a, /, b=1, *, c=2: 0, False),
        (lambda a, b=5, *, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, d=3, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, b=1: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_the_comparison_tells_additions_from_breaks(new, compatible):
    old = interface.describe_parameters(lambda a, b=1, *, c=2: 0)
    assert interface.accepts_the_same_calls(old, interface.describe_parameters(new)) == compatible


@for_each_release
def test_commands_take_their_flags_and_print_their_keys(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = load_record(release, "commands.json")
    assert len(commands) >= 5
    for name, old in commands.items():
        assert set(old["flags"]) <= set(interface.flags_of(name)), name
        assert set(old["keys"]) <= set(interface.json_keys_of(name, old["flags"])), name
    assert "--json" in interface.run_command("inspect", "-h")
    assert interface.run_command("--version") == f"feedline {fl.__version__}\n"
