"""What every release offered and saved in feedline.torch and feedline.huggingface still works."""

import pytest
import torch

from compatibility import frameworks, interface
from compatibility.releases import for_each_release_with, load_record, releases_with, stored_cases

pytestmark = pytest.mark.filterwarnings("error::feedline.FeedlineWarning")


@pytest.mark.parametrize(
    ("release", "module"),
    [(release, name) for name in frameworks.MODULES for release in releases_with(f"{name}.json")],
)
def test_python_names_and_arguments_remain(release, module):
    then = load_record(release, f"{module}.json")
    assert len(then) >= 5
    assert interface.broken_names(then, interface.describe_module(module)) == []


@for_each_release_with("dataloaders.json")
@pytest.mark.parametrize("batch_size", [frameworks.BATCH_SIZE, 4])
def test_a_dataloaders_state_resumes_in_torchs_order(release, batch_size):
    assert len(stored_cases("dataloaders.json")) >= 5
    for name, state in load_record(release, "dataloaders.json").items():
        reference = frameworks.make_dataloader(name, torch.utils.data.DataLoader)
        list(reference)
        expected = frameworks.rows_of(reference)[frameworks.STEPS_TAKEN * frameworks.BATCH_SIZE :]
        loader = frameworks.make_dataloader(name, batch_size=batch_size)
        loader.load_state_dict(state)
        assert frameworks.rows_of(loader) == expected, name


@for_each_release_with("checkpoints.json")
def test_a_trainers_checkpoint_resumes(release, tmp_path):
    assert len(stored_cases("checkpoints.json")) >= 3
    for name, checkpoint in load_record(release, "checkpoints.json").items():
        rows = frameworks.resumed_training(name, tmp_path / name, checkpoint)
        assert rows == checkpoint["rest"], name
